//! OpenCL build options, turned into clang's. Those about optimisation and debug info are dropped.

#[derive(Debug, PartialEq, Eq)]
pub struct Options {
    /// The value of `-cl-std`.
    pub language: String,
    pub arguments: Vec<String>,
}

const LANGUAGES: &[&str] = &["CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0", "CLC++", "CLC++1.0", "CLC++2021"];
const KEPT: &[&str] = &["-w", "-cl-single-precision-constant"];
/// Prefixes. `-cl-` also covers the vendors' own tuning options.
const DROPPED: &[&str] = &["-cl-", "-g", "-O", "-ze-"];

impl Options {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut words = shlex::split(text).ok_or("the build options have a quote that is never closed")?.into_iter();
        let mut options = Self { language: "CL1.2".into(), arguments: Vec::new() };
        while let Some(word) = words.next() {
            let mut value = || words.next().ok_or_else(|| format!("the build option `{word}` needs a value"));
            let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| word.starts_with(prefix));
            if let Some(language) = word.strip_prefix("-cl-std=") {
                options.language = language.to_uppercase();
            } else if ["-D", "-U", "-I", "-include"].contains(&word.as_str()) {
                options.arguments.extend([word.clone(), value()?]);
            } else if word == "-s" {
                // Intel's way to name the source for its debugger. Ours finds the file by its text.
                value()?;
            } else if word == "-cl-fast-relaxed-math" {
                options.arguments.push("-D__FAST_RELAXED_MATH__".into());
            } else if KEPT.contains(&word.as_str())
                || starts(&["-D", "-U", "-I"])
                || starts(&["-W"]) && !word.contains(',')
            {
                options.arguments.push(word);
            } else if !starts(DROPPED) {
                return Err(format!("`{word}` is not an OpenCL build option"));
            }
        }
        if !LANGUAGES.contains(&options.language.as_str()) {
            return Err(format!("-cl-std={} is unknown; choose one of {}", options.language, LANGUAGES.join(", ")));
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changes_the_meaning_is_kept() {
        let options =
            Options::parse("-O3 -D N=4 -I \"a b\" -DT='unsigned int' -cl-mad-enable -cl-std=cl2.0 -s x.cl -g").unwrap();
        assert_eq!(options.language, "CL2.0");
        assert_eq!(options.arguments, ["-D", "N=4", "-I", "a b", "-DT=unsigned int"]);
    }

    #[test]
    fn a_bad_option_is_named() {
        for (text, part) in [("-o x", "`-o`"), ("-I", "needs a value"), ("-D'x", "quote"), ("-cl-std=CL9", "CL9")] {
            assert!(Options::parse(text).unwrap_err().contains(part), "{text}");
        }
    }
}
