//! Keeping answers to a size that suits a model's context.

/// About 6,000 tokens.
pub const MOST_BYTES: usize = 24_000;

/// Models refuse much larger images. This is in base64.
pub const MOST_IMAGE_BYTES: usize = 2 << 20;

/// The text, or as much of its start and its end as `most` allows.
pub fn ends_of(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let head = text.floor_char_boundary(most / 3);
    let tail = text.ceil_char_boundary(text.len() - (most - most / 3));
    format!("{}\n[{} bytes were cut here]\n{}", &text[..head], tail - head, &text[tail..])
}

/// Without a last character that is only begun, so that the next page can have it whole.
pub fn whole_characters(page: &[u8]) -> &[u8] {
    let unfinished = |bytes: &[u8]| str::from_utf8(bytes).is_err_and(|it| it.error_len().is_none());
    let last = page.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if unfinished(last) { &page[..page.len() - last.len()] } else { page }
}

/// With a `?` for what is not UTF-8, since U+FFFD would make it up to three times as long.
pub fn as_text(bytes: &[u8]) -> String {
    let mark = |invalid: &[u8]| if invalid.is_empty() { "" } else { "?" };
    bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), mark(chunk.invalid())]).collect()
}

/// As many of the lines as fit, and how many that is.
pub fn lines_that_fit(lines: impl IntoIterator<Item = String>) -> (String, usize) {
    let (mut text, mut count) = (String::new(), 0);
    for line in lines {
        if text.len() + line.len() >= MOST_BYTES {
            break;
        }
        text.extend([&line, "\n"]);
        count += 1;
    }
    (text, count)
}

/// One page of a list, with how to get the next.
pub fn page(lines: impl Iterator<Item = String>, next_cursor: Option<String>) -> String {
    let more = next_cursor.map(|it| format!("[The list was cut; cursor {it:?} has more]"));
    let lines = Vec::from_iter(lines.chain(more));
    if lines.is_empty() { "There are none.".into() } else { lines.join("\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "a中é😀b😀😀中";

    #[test]
    fn a_cut_keeps_both_ends_and_counts_what_it_drops() {
        assert_eq!(ends_of(TEXT, TEXT.len()), TEXT);
        for most in 0..TEXT.len() {
            let cut = ends_of(TEXT, most);
            let (head, rest) = cut.split_once("\n[").unwrap();
            let (count, tail) = rest.split_once(" bytes were cut here]\n").unwrap();
            assert!(TEXT.starts_with(head) && TEXT.ends_with(tail));
            assert!(head.len() + tail.len() <= most);
            assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), TEXT.len());
        }
    }

    #[test]
    fn a_page_ends_between_characters_and_keeps_bytes_that_are_no_text() {
        for end in 0..=TEXT.len() {
            let page = whole_characters(&TEXT.as_bytes()[..end]);
            assert_eq!(page.len(), TEXT.floor_char_boundary(end));
        }
        assert_eq!(whole_characters(b"a\xff"), b"a\xff");
        assert_eq!(as_text(b"a\xff\xc3\xa9"), "a?é");
    }
}
