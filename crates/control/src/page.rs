//! Cutting lists into pages.

use std::fmt::Display;

use glac_types::{Error, Timestamp};

/// Keeps the first `size` items, and gives the cursor after them if there were more.
pub fn cut<T>(items: &mut Vec<T>, size: usize, cursor: impl Fn(&T) -> String) -> Option<String> {
    let has_more = items.len() > size;
    items.truncate(size);
    items.last().filter(|_| has_more).map(cursor)
}

/// Where a cursor points, or the beginning if there is none.
pub fn position<T: Default>(
    cursor: Option<&str>,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, Error> {
    cursor.map_or(Some(T::default()), parse).ok_or_else(|| {
        Error::invalid_field("cursor", "is not one of this list's; use a page's `next_cursor`")
    })
}

/// The cursor of a list that is in order of creation.
pub fn after(created_at: Timestamp, id: &impl Display) -> String {
    format!("{}.{id}", created_at.as_microsecond())
}

/// Reads what [`after`] wrote.
pub fn time_and_id(cursor: &str) -> Option<(i64, String)> {
    let (time, id) = cursor.split_once('.')?;
    Some((time.parse().ok()?, id.to_owned()))
}
