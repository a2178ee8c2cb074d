//! A version that should have instances, and the regions in which it can have them now.

use std::sync::Arc;
use std::time::Instant;

use glac_types::Region;

use crate::cubes::failures::Failures;
use crate::cubes::record::{Area, Version};

#[derive(Debug)]
pub struct Lane {
    pub version: Arc<Version>,
    pub(super) failures: Failures,
    pub(super) rests_until: Option<Instant>,
    /// Never empty. Each with until when it is shunned, which not all are.
    pub(super) areas: Vec<(Area, Option<Instant>)>,
}

impl Lane {
    pub fn new(version: Arc<Version>) -> Self {
        let areas = version.areas().into_iter().map(|area| (area, None)).collect();
        Self { version, failures: Failures::default(), rests_until: None, areas }
    }

    pub(super) fn open_areas(&self) -> impl Iterator<Item = Area> {
        self.areas.iter().filter(|(_, shunned)| shunned.is_none()).map(|(area, _)| *area)
    }

    /// The one that answers a request which has arrived in this region.
    pub(super) fn area_for(&self, region: Region) -> Area {
        self.open_areas().min_by_key(|area| *area != Some(region)).flatten()
    }

    pub(super) fn has_drive(&self) -> bool {
        self.version.settings.drive.is_some()
    }
}
