//! CSV in which names stay text.

use serde::Serialize;

/// The rows under a head with their fields' names. `T` must be flat.
pub fn csv<'a, T: Serialize + Default + 'a>(
    rows: impl IntoIterator<Item = &'a T>,
) -> Result<String, csv::Error> {
    // The writer takes the head from the first row, and there may be none.
    let mut plain = csv::Writer::from_writer(Vec::new());
    plain.serialize(T::default())?;
    rows.into_iter().try_for_each(|row| plain.serialize(row))?;
    let plain = plain.into_inner().map_err(|error| error.into_error())?;

    // Quotes keep a cell whole in a program that splits at semicolons too.
    let mut safe =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let mut reader = csv::Reader::from_reader(&plain[..]);
    safe.write_record(reader.headers()?)?;
    for row in reader.records().skip(1) {
        safe.write_record(row?.iter().map(as_text))?;
    }
    Ok(String::from_utf8_lossy(&safe.into_inner().map_err(|error| error.into_error())?).into())
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn as_text(cell: &str) -> String {
    let cell = startline_model::text::printable(cell, usize::MAX);
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default, Serialize)]
    struct Row {
        name: &'static str,
        jobs: i64,
    }

    #[test]
    fn no_name_becomes_a_formula_or_a_row() {
        let rows = ["=1+1", "\t@SUM(A1)", "-2+3", "a,\"b\"\r\n=c", "plain"]
            .map(|name| Row { name, jobs: 1 });
        let expected = "\"name\",\"jobs\"\n\"'=1+1\",1\n\"' @SUM(A1)\",1\n\"'-2+3\",1\n\"a,\"\"b\"\"  =c\",1\n\"plain\",1\n";
        assert_eq!(csv(&rows).unwrap(), expected);
        assert_eq!(csv(&rows[..0]).unwrap(), "\"name\",\"jobs\"\n");
    }
}
