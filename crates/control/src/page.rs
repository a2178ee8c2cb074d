//! Cutting lists into pages.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Bound;

use glac_types::{Error, PageQuery, Timestamp};

/// Keeps the first `size` items, and gives the cursor after them if there were more.
pub fn cut<T>(items: &mut Vec<T>, size: usize, cursor: impl Fn(&T) -> String) -> Option<String> {
    let has_more = items.len() > size;
    items.truncate(size);
    items.last().filter(|_| has_more).map(cursor)
}

/// One page of a map, in order of name.
pub fn of_map<V, T>(
    map: &BTreeMap<String, V>,
    page: PageQuery,
    describe: impl Fn(&str, &V) -> T,
) -> (Vec<T>, Option<String>) {
    let after = (Bound::Excluded(page.cursor.as_deref().unwrap_or_default()), Bound::Unbounded);
    let mut entries = Vec::from_iter(map.range::<str, _>(after).take(page.size() + 1));
    let next_cursor = cut(&mut entries, page.size(), |(name, _)| name.to_string());
    (entries.into_iter().map(|(name, value)| describe(name, value)).collect(), next_cursor)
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
