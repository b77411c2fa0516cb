//! Finds the programs among a launcher's arguments, and puts `lanescope rank` before each.

use std::path::Path;

/// Options of Open MPI, MPICH, Intel MPI and Slurm with a value that could be an executable's name too.
const TAKE_ONE: &str = "A J account bootstrap bootstrap-exec C comment constraint epilog H host hosts job-name launcher \
                        launcher-exec launch-agent nodelist p partition pmi q qos reservation rmk task-epilog \
                        task-prolog prolog w x";
const TAKE_TWO: &str = "env genv gmca mca omca pmixmca prtemca";

/// A `:` starts another program's part. `None` if a part has no program.
pub fn wrap(args: &[String], lanescope: &str, plan: &str, is_program: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    let wrap_part = |part: &[String]| {
        let is_ours =
            |word: &str| Path::new(word).file_name().is_some_and(|name| name == "lanescope") || word == lanescope;
        let (at, added) = match part.windows(2).position(|pair| is_ours(&pair[0]) && pair[1] == "rank") {
            Some(at) => (at + 2, vec!["--plan", plan]),
            None => (program_in(part, &is_program)?, vec![lanescope, "rank", "--plan", plan, "--"]),
        };
        Some([&part[..at], &added.into_iter().map(str::to_owned).collect::<Vec<_>>(), &part[at..]].concat())
    };
    let parts: Option<Vec<_>> = args.split(|word| word == ":").map(wrap_part).collect();
    Some(parts?.join(&":".to_owned()))
}

fn program_in(part: &[String], is_program: impl Fn(&str) -> bool) -> Option<usize> {
    let mut at = 0;
    loop {
        let word = part.get(at)?;
        let is_among = |options: &str| options.split(' ').any(|option| option == word.trim_start_matches('-'));
        at += match word.starts_with('-') {
            true => 1 + usize::from(is_among(TAKE_ONE)) + 2 * usize::from(is_among(TAKE_TWO)),
            false if is_program(word) => return Some(at),
            false => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(line: &str) -> Option<String> {
        let args: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let words = wrap(&args, "/bin/lanescope", "P", |word| ["./app", "./bind", "ssh", "test"].contains(&word))?;
        Some(words.join(" ").replace("/bin/lanescope rank --plan P --", "^"))
    }

    #[test]
    fn the_program_is_told_from_the_values_of_options() {
        for expected in [
            "-n 4 ^ ./app test",
            "--oversubscribe ^ ./app",
            "-launcher ssh -env MODE test -n 2 ^ ./app",
            "--mca plm_rsh_agent ssh -np 2 ^ ./app",
            "-p test --mpi=pmix ^ ./app",
            "-n 1 ^ ./app a : -n 3 ^ ./app b",
        ] {
            assert_eq!(wrapped(&expected.replace("^ ", "")).unwrap(), expected);
        }
        assert_eq!(wrapped("-n 4 ./missing"), None);
    }

    #[test]
    fn a_wrapper_that_the_user_placed_stays_there() {
        assert_eq!(
            wrapped("./bind /opt/lanescope rank -- ./app").unwrap(),
            "./bind /opt/lanescope rank --plan P -- ./app"
        );
    }
}
