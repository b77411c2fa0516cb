//! CSV as in RFC 4180, in which no text from the program becomes a spreadsheet's formula.

pub fn line(fields: impl Iterator<Item = String>) -> String {
    fields.map(field).collect::<Vec<_>>().join(",") + "\r\n"
}

fn field(text: String) -> String {
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        return text;
    }
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    // Some locales split at semicolons, so all text is quoted and not only what holds a comma.
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_numbers_may_start_like_a_formula() {
        let fields = ["-1.5e3", "=1+1", " @A1", "\t+x", "-inf", "a;=b", "say \"hi\", twice"].map(str::to_owned);
        assert_eq!(
            super::line(fields.into_iter()),
            "-1.5e3,\"'=1+1\",\"' @A1\",\"'\t+x\",\"'-inf\",\"a;=b\",\"say \"\"hi\"\", twice\"\r\n"
        );
    }
}
