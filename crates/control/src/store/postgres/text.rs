//! Text with NUL in it, which SQLite stores and PostgreSQL refuses even to compare with.
//!
//! NUL is stored as the bytes 1, 1, and the byte 1 as 1, 2. That keeps both equality and order.

use std::sync::Arc;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx_core::any::AnyValueKind;

pub fn escape(arguments: &mut AnyArguments) {
    arguments.values.0.iter_mut().for_each(|value| rewrite(value, escaped));
}

pub fn unescape(row: &mut AnyRow) {
    row.values.iter_mut().for_each(|value| rewrite(&mut value.kind, unescaped));
}

fn rewrite(value: &mut AnyValueKind, change: fn(&str) -> String) {
    let text: &str = match value {
        AnyValueKind::Text(text) => text,
        AnyValueKind::TextSlice(text) => text,
        _ => return,
    };
    if text.as_bytes().contains(&0) || text.as_bytes().contains(&1) {
        *value = AnyValueKind::Text(Arc::new(change(text)));
    }
}

fn escaped(text: &str) -> String {
    text.replace('\x01', "\x01\x02").replace('\0', "\x01\x01")
}

fn unescaped(text: &str) -> String {
    text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_comes_back_whole_and_keeps_its_order(a in "[\0-\x03é]{0,6}", b in "[\0-\x03é]{0,6}") {
            prop_assert!(!escaped(&a).contains('\0'));
            prop_assert_eq!(escaped(&a).cmp(&escaped(&b)), a.cmp(&b));
            prop_assert_eq!(unescaped(&escaped(&a)), a);
        }
    }
}
