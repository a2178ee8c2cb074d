//! The `WWW-Authenticate` header, by which a registry says how to log in.
//!
//! It lists challenges, each a scheme followed by parameters. Commas separate both, and may also
//! stand inside quotes: `Bearer realm="https://a/token",scope="x:pull,push", Basic realm=r`.

#[derive(Debug, PartialEq, Eq)]
pub enum Challenge {
    /// Send the credentials with each request.
    Basic,
    /// Get a token from the URL `realm`, and send that.
    Bearer { realm: String, service: Option<String> },
}

/// The challenge to answer. A token is preferred, since it works without credentials too.
pub fn parse(header: &str) -> Option<Challenge> {
    let (mut scheme, mut basic) = (String::new(), false);
    let (mut realm, mut service) = (None, None);
    for (words, value) in items(header) {
        let mut words: Vec<_> = words.split_whitespace().map(str::to_ascii_lowercase).collect();
        let key = value.as_ref().and_then(|_| words.pop());
        if let Some(word) = words.pop() {
            scheme = word;
            basic |= scheme == "basic";
        }
        match (&*scheme, key.as_deref()) {
            ("bearer", Some("realm")) => realm = value,
            ("bearer", Some("service")) => service = value,
            _ => {}
        }
    }
    realm.map(|realm| Challenge::Bearer { realm, service }).or(basic.then_some(Challenge::Basic))
}

/// Splits at commas, then at each item's first `=`, and removes the quoting from what follows it.
fn items(header: &str) -> Vec<(String, Option<String>)> {
    let mut items = Vec::new();
    let (mut words, mut value) = (String::new(), None::<String>);
    let (mut chars, mut in_quotes) = (header.chars(), false);
    while let Some(c) = chars.next() {
        match (c, &mut value) {
            (',', _) if !in_quotes => items.push((std::mem::take(&mut words), value.take())),
            ('=', None) => value = Some(String::new()),
            (_, None) => words.push(c),
            ('"', Some(_)) => in_quotes = !in_quotes,
            ('\\', Some(value)) if in_quotes => value.extend(chars.next()),
            (' ' | '\t', Some(_)) if !in_quotes => {}
            (_, Some(value)) => value.push(c),
        }
    }
    items.push((words, value));
    items
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_token_is_preferred_and_unknown_schemes_are_passed_over() {
        let bearer = Challenge::Bearer { realm: "https://a/t?x=1".into(), service: None };
        assert_eq!(parse(r#"Basic realm="r", BEARER Realm = "https://a/t?x=1""#), Some(bearer));
        assert_eq!(parse("Negotiate, Basic"), Some(Challenge::Basic));
        assert_eq!(parse(r#"Digest realm="Basic""#), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn quoted_values_come_back_whole(realm in r#"[a-c ,="\\]*"#, service in r#"[a-c ,="\\]*"#) {
            let header = format!(r#"Bearer realm={realm:?},scope="a:pull,push", service={service:?}"#);
            prop_assert_eq!(parse(&header), Some(Challenge::Bearer { realm, service: Some(service) }));
        }
    }
}
