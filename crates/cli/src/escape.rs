//! The keys that leave a terminal: Enter, `~`, `.`. As in SSH, `~~` there types one `~`.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Escape {
    #[default]
    LineStart,
    InLine,
    /// A `~` has been held back.
    Tilde,
    Left,
}

impl Escape {
    /// The keys to pass on.
    pub(crate) fn filter(&mut self, keys: &[u8]) -> Vec<u8> {
        let mut passed = Vec::with_capacity(keys.len());
        for &key in keys {
            *self = match (*self, key) {
                (Self::Left, _) | (Self::Tilde, b'.') => Self::Left,
                (Self::LineStart, b'~') => Self::Tilde,
                (state, key) => {
                    if state == Self::Tilde && key != b'~' {
                        passed.push(b'~');
                    }
                    passed.push(key);
                    if matches!(key, b'\r' | b'\n') { Self::LineStart } else { Self::InLine }
                }
            };
        }
        passed
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_tilde_and_a_dot_at_the_start_of_a_line_leave() {
        for (keys, passed, left) in [
            ("ls\r~.more", "ls\r", true),
            ("~.", "", true),
            ("a~.", "a~.", false),
            ("~~.", "~.", false),
            ("~/x\r", "~/x\r", false),
        ] {
            let mut escape = Escape::default();
            assert_eq!(escape.filter(keys.as_bytes()), passed.as_bytes());
            assert_eq!(escape == Escape::Left, left, "{keys:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::property_config())]

        #[test]
        fn it_does_not_matter_how_keys_are_split_into_reads(keys in "[~.a\r]{0,12}", size in 1..4usize) {
            let (mut whole, mut split) = (Escape::default(), Escape::default());
            let pieces: Vec<u8> = keys.as_bytes().chunks(size).flat_map(|c| split.filter(c)).collect();
            prop_assert_eq!(whole.filter(keys.as_bytes()), pieces);
            prop_assert_eq!(whole, split);
        }
    }
}
