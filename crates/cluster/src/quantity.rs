//! Kubernetes' quantities, such as `500m` or `2Gi`.

/// In its base unit: cores or bytes.
pub fn quantity(text: &str) -> Option<f64> {
    let (text, base) = text.strip_suffix('i').map_or((text, 1000_f64), |text| (text, 1024.0));
    let units = ["n", "u", "m", "", "kK", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut scaled = units.filter_map(|(unit, power)| {
        Some(text.strip_suffix(|c| unit.contains(c))?.parse::<f64>().ok()? * base.powi(power))
    });
    scaled.next().or(text.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        for (text, expected) in
            [("500m", 0.5), ("2", 2.0), ("1e3", 1e3), ("1k", 1e3), ("1Ki", 1024.0), ("3M", 3e6)]
        {
            assert_eq!(quantity(text), Some(expected), "{text}");
        }
        assert_eq!(quantity("1536Mi"), quantity("1.5Gi"));
    }
}
