//! Sizes, as Docker reads them.

/// Reads a size such as `512M` or `1.5GiB`. As in Docker, K, M, G and T are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = || {
        let lower = text.trim().to_ascii_lowercase();
        let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let shift = match &lower[number.len()..] {
            "" | "b" => 0,
            "k" | "kb" | "ki" | "kib" => 10,
            "m" | "mb" | "mi" | "mib" => 20,
            "g" | "gb" | "gi" | "gib" => 30,
            "t" | "tb" | "ti" | "tib" => 40,
            _ => return None,
        };
        let number = number.trim_end();
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        u64::try_from((u128::from(digits) << shift) / scale).ok()
    };
    size().ok_or_else(|| "give a number of bytes, or a size such as 512M or 2G".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_as_docker_reads_it() {
        for (text, bytes) in
            [("7", 7), ("512M", 512 << 20), ("512mb", 512 << 20), ("1.5 GiB", 3 << 29)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "M", "-1", "1X", "1.2.3", "1,5G", "99999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
