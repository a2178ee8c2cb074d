//! Cutting lists into pages.

use glac_types::Error;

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
