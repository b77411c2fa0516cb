//! Finds a kernel's text, which was compiled from memory, in a file.

use std::ops::RangeInclusive;

/// PyOpenCL appends a line with this name to every program, to defeat the drivers' caches.
const PYOPENCL_SALT: &str = "pyopencl_defeat_cache_";

/// Which lines of a text a file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alignment {
    text_lines: RangeInclusive<u32>,
    /// A line's number in the file, less its number in the text.
    shift: i64,
}

impl Alignment {
    pub fn line_in_file(&self, text_line: u32) -> Option<u32> {
        u32::try_from(i64::from(text_line) + self.shift).ok().filter(|_| self.text_lines.contains(&text_line))
    }

    pub fn line_in_text(&self, file_line: u32) -> Option<u32> {
        u32::try_from(i64::from(file_line) - self.shift).ok().filter(|line| self.text_lines.contains(line))
    }
}

/// Either the whole file is in the text, as when a program puts definitions before it, or the whole text is in the
/// file, as a string literal.
pub fn align(text: &str, file: &str) -> Option<Alignment> {
    let (text, file) = (lines(text), lines(file));
    let file_in_text = || {
        let (first, wanted) = without_margins(&file)?;
        let found = text.windows(wanted.len()).position(|window| window == wanted)?;
        Some((found, first, wanted.len()))
    };
    let text_in_file = || {
        let (first, wanted) = without_margins(&text)?;
        let last = wanted.len() - 1;
        let holds = |window: &[&str]| {
            let mut pairs = window.iter().zip(wanted).enumerate();
            pairs.all(|(index, (line, part))| {
                let escaped = || part.replace('\\', "\\\\").replace('"', "\\\"");
                let is_in_line = |part: &str| is_literal_of(line, part, index == 0, index == last);
                is_in_line(part) || part.contains(['\\', '"']) && is_in_line(&escaped())
            })
        };
        Some((first, file.windows(wanted.len()).position(holds)?, wanted.len()))
    };
    let (in_text, in_file, count) = file_in_text().or_else(text_in_file)?;
    Some(Alignment {
        text_lines: in_text as u32 + 1..=(in_text + count) as u32,
        shift: in_file as i64 - in_text as i64,
    })
}

/// Whether `line` is `part` with nothing around it but the syntax of a string. Only a literal's first and last lines
/// may have other code on them.
fn is_literal_of(line: &str, part: &str, is_first: bool, is_last: bool) -> bool {
    let is_syntax = |rest: &str| rest.replace("\\n", "").chars().all(|c| c.is_whitespace() || "\"\\,".contains(c));
    line.split_once(part).is_some_and(|(before, after)| {
        (is_syntax(before) || is_first && before.contains(['"', '\'']))
            && (is_syntax(after) || is_last && after.contains(['"', '\'']))
    })
}

fn lines(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim).collect()
}

fn without_margins<'a, 'b>(lines: &'a [&'b str]) -> Option<(usize, &'a [&'b str])> {
    let counts = |line: &&str| !line.is_empty() && !line.contains(PYOPENCL_SALT);
    let (first, last) = (lines.iter().position(counts)?, lines.iter().rposition(counts)?);
    Some((first, &lines[first..=last]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: &str = "kernel void k(global int *out) {\n\n  out[0] = 1;\n}\n";

    fn third_line_in(file: &str) -> Option<u32> {
        align(KERNEL, file)?.line_in_file(3)
    }

    #[test]
    fn a_file_matches_however_it_was_saved() {
        assert_eq!(third_line_in(KERNEL), Some(3));
        assert_eq!(third_line_in(&format!("\u{feff}{}", KERNEL.replace('\n', "\r\n"))), Some(3));
    }

    #[test]
    fn lines_that_the_program_added_have_no_place_in_the_file() {
        let alignment = align(&format!("#define N 4\n#define M 2\n{KERNEL}"), KERNEL).unwrap();
        assert_eq!((alignment.line_in_file(2), alignment.line_in_file(5)), (None, Some(3)));
        assert_eq!(alignment.line_in_text(3), Some(5));
    }

    #[test]
    fn a_kernel_is_found_in_a_string_literal() {
        assert_eq!(third_line_in(&format!("import x\nSOURCE = \"\"\"{}\"\"\"\n", KERNEL.trim_end())), Some(4));
        let quoted: String = KERNEL.lines().map(|line| format!("  \"{line}\\n\"\n")).collect();
        assert_eq!(third_line_in(&format!("const char *source =\n{quoted};")), Some(4));
        assert!(align("{\nprintf(\"%d\\n\", 1);", "\"{\\n\"\n\"printf(\\\"%d\\\\n\\\", 1);\\n\"").is_some());
        let salted = format!("{KERNEL}\n\n__constant int pyopencl_defeat_cache_1f = 0;");
        assert_eq!(align(&salted, &format!("x = '''\n{KERNEL}'''")).unwrap().line_in_file(3), Some(4));
    }

    #[test]
    fn a_file_with_other_code_does_not_match() {
        assert_eq!(third_line_in(&KERNEL.replace("= 1", "= 2")), None);
        assert_eq!(third_line_in(&KERNEL.replace("1;", "1; out[1] = 2;")), None);
        assert_eq!(third_line_in(&KERNEL.replace("\n\n", "\n  return;\n")), None);
        assert_eq!(third_line_in(""), None);
    }
}
