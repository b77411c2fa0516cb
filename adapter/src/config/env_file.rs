//! Files of `NAME=value` lines.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::Path;

use super::Environment;
use super::keys::shorten;

/// The limit on the file, and on all of its values after expansion.
const MAX_BYTES: usize = 1 << 20;

pub fn apply(path: &Path, env: &mut Environment) -> Result<(), String> {
    let shown = path.display();
    let text = read(path).map_err(|error| format!("cannot read the `envFile` {shown}: {error}"))?;
    apply_text(&text, env).map_err(|error| format!("the `envFile` {shown}, {error}"))
}

fn read(path: &Path) -> io::Result<String> {
    // Opening a named pipe would wait for its writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}

fn apply_text(text: &str, env: &mut Environment) -> Result<(), String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut room = MAX_BYTES;
    for (line, number) in text.split(['\n', '\r']).map(str::trim).zip(1..) {
        if !line.is_empty() && !line.starts_with('#') {
            let (name, value) = parse_line(line, env, room).map_err(|error| format!("line {number}: {error}"))?;
            room = room.saturating_sub(value.len());
            env.insert(name.into(), value);
        }
    }
    Ok(())
}

fn parse_line<'a>(line: &'a str, env: &Environment, room: usize) -> Result<(&'a str, OsString), String> {
    let assignment = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(line);
    let (name, raw) = assignment
        .split_once('=')
        .map(|(name, raw)| (name.trim(), raw))
        .filter(|(name, _)| !name.is_empty() && name.chars().all(|c| is_name_char(c) || c == '.' || c == '-'))
        .ok_or_else(|| format!("expected NAME=value, but got {:?}", shorten(line)))?;
    let value = match raw.trim_start().chars().next() {
        Some('\'') => quoted(raw, '\'')?.into(),
        Some('"') => expand(quoted(raw, '"')?, true, env, room)?,
        _ => expand(without_comment(raw), false, env, room)?,
    };
    Ok((name, value))
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn without_comment(raw: &str) -> &str {
    let comment = raw.match_indices('#').find(|(at, _)| raw[..*at].ends_with([' ', '\t']));
    comment.map_or(raw, |(at, _)| &raw[..at]).trim()
}

/// What stands between the quotes that `raw` starts with.
fn quoted(raw: &str, quote: char) -> Result<&str, String> {
    let inside = &raw.trim_start()[1..];
    let mut escaped = false;
    let closes = |c: char| {
        let was_escaped = escaped;
        escaped = quote == '"' && c == '\\' && !was_escaped;
        c == quote && !was_escaped
    };
    let (value, rest) = inside.split_once(closes).ok_or_else(|| format!("the closing {quote} is missing"))?;
    if without_comment(rest).is_empty() {
        return Ok(value);
    }
    Err(format!("text follows the closing {quote}; put the whole value inside the quotes"))
}

/// Replaces `$NAME` and `${NAME}`, and inside double quotes the backslash escapes.
fn expand(mut rest: &str, escapes: bool, env: &Environment, room: usize) -> Result<OsString, String> {
    let mut value = OsString::new();
    while let Some(at) = rest.find(|c| c == '$' || (escapes && c == '\\')) {
        value.push(&rest[..at]);
        let (mark, after) = rest[at..].split_at(1);
        let (replacement, length) = match (mark, after.chars().next()) {
            ("\\", Some('n')) => (OsStr::new("\n"), 1),
            ("\\", Some('"' | '\\' | '$')) => (OsStr::new(&after[..1]), 1),
            ("$", Some('{' | '(' | '_' | 'A'..='Z' | 'a'..='z')) => {
                let (name, length) = reference(after)?;
                (env.get(OsStr::new(name)).map(OsString::as_os_str).unwrap_or_default(), length)
            }
            _ => (OsStr::new(mark), 0),
        };
        value.push(replacement);
        if value.len() > room {
            return Err("the values expand to more than 1 MiB".to_owned());
        }
        rest = &after[length..];
    }
    value.push(rest);
    Ok(value)
}

/// The name after a `$`, and the length of its spelling.
fn reference(text: &str) -> Result<(&str, usize), String> {
    let inside = text.strip_prefix('{').unwrap_or(text);
    let (name, after) = inside.split_at(inside.find(|c| !is_name_char(c)).unwrap_or(inside.len()));
    match (name.is_empty(), text.starts_with('{')) {
        (false, false) => Ok((name, name.len())),
        (false, true) if after.starts_with('}') => Ok((name, name.len() + 2)),
        _ => Err("only $NAME and ${NAME} are expanded; put the value in single quotes to keep it as it is".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of_a(text: &str) -> Result<String, String> {
        let mut env = Environment::from([("OLD".into(), "/lib".into())]);
        apply_text(text, &mut env)?;
        Ok(env[OsStr::new("A")].to_str().unwrap().to_owned())
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        for (text, expected) in [
            ("\u{feff}A=1\r\n\r\n# note\r\n", "1"),
            ("B=2\rA=1\r", "1"),
            ("  export\tA = -O0 -g  # flags", "-O0 -g"),
            ("A=x#y=z", "x#y=z"),
            ("A= # nothing", ""),
            (r"A=C:\new", r"C:\new"),
            (r#"A="say \"hi\" # \$5\n\\" # note"#, "say \"hi\" # $5\n\\"),
            (r"A='$OLD \'", r"$OLD \"),
            ("B=/opt\nA=${B}/x:$OLD:$UNSET:5$", "/opt/x:/lib::5$"),
            ("A=größe", "größe"),
        ] {
            assert_eq!(value_of_a(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for (text, expected) in [
            ("A=1\r\n\r\njust words", "line 3: expected NAME=value, but got \"just words\""),
            ("set A=1", "line 1: expected NAME=value"),
            ("A=\"open", "line 1: the closing \" is missing"),
            ("A='a'b", "line 1: text follows the closing '"),
            ("A=$(pwd)", "line 1: only $NAME"),
            ("A=${B:-1}", "line 1: only $NAME"),
        ] {
            let error = value_of_a(text).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn values_that_double_on_each_line_are_refused() {
        let text = format!("A=x\n{}", "A=$A$A\n".repeat(64));
        assert!(value_of_a(&text).unwrap_err().ends_with("more than 1 MiB"));
    }
}
