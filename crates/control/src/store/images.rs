//! The images that projects have pulled, imported or built.

use glac_host::RootImage;
use glac_types::{ImageSource, ProjectId, Timestamp};
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::{Result, Store, from_json, json, parsed, time};

#[derive(Debug, Clone, PartialEq)]
pub struct ImageRow {
    pub project: ProjectId,
    pub reference: String,
    pub name: String,
    pub source: ImageSource,
    pub image: RootImage,
    pub created_at: Timestamp,
}

impl Store {
    pub async fn put_image(&self, row: &ImageRow) -> Result<()> {
        query(
            "INSERT INTO images VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (project, reference)
             DO UPDATE SET name = $3, source = $4, image = $5, created_at = $6",
        )
        .bind(row.project.as_str())
        .bind(&row.reference)
        .bind(&row.name)
        .bind(match row.source {
            ImageSource::Imported => "imported",
            ImageSource::Built => "built",
            _ => "pulled",
        })
        .bind(json(&row.image))
        .bind(row.created_at.as_microsecond())
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    pub async fn image(&self, project: &ProjectId, reference: &str) -> Result<Option<ImageRow>> {
        let find = query("SELECT * FROM images WHERE project = $1 AND reference = $2");
        let row = find.bind(project.as_str()).bind(reference).fetch_optional(&self.readers).await?;
        row.as_ref().map(image).transpose()
    }

    pub async fn images(&self, project: &ProjectId) -> Result<Vec<ImageRow>> {
        let list = query("SELECT * FROM images WHERE project = $1").bind(project.as_str());
        list.fetch_all(&self.readers).await?.iter().map(image).collect()
    }

    pub async fn all_images(&self) -> Result<Vec<ImageRow>> {
        query("SELECT * FROM images").fetch_all(&self.readers).await?.iter().map(image).collect()
    }

    pub async fn delete_image(&self, project: &ProjectId, reference: &str) -> Result<()> {
        let delete = query("DELETE FROM images WHERE project = $1 AND reference = $2");
        delete.bind(project.as_str()).bind(reference).execute(&self.writer).await?;
        Ok(())
    }
}

fn image(row: &AnyRow) -> Result<ImageRow> {
    Ok(ImageRow {
        project: parsed(row, "project", str::parse)?,
        reference: row.try_get("reference")?,
        name: row.try_get("name")?,
        source: match &*row.try_get::<String, _>("source")? {
            "imported" => ImageSource::Imported,
            "built" => ImageSource::Built,
            _ => ImageSource::Pulled,
        },
        image: from_json(row, "image")?,
        created_at: time(row, "created_at")?,
    })
}
