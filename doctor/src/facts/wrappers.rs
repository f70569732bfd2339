//! Finds the program behind commands such as `env` and `mpirun`, and what they do to its variables.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Environment;

/// Each with those of its options whose value could be taken for a program. A number never is, nor
/// a word after an option that names no program.
const WRAPPERS: [(&str, &str); 4] = [
    ("env", "-u --unset -C --chdir -a --argv0"),
    (
        "mpirun mpiexec orterun prterun",
        "-x -H -host --host -hosts -f -hostfile --hostfile -machinefile --machinefile -wd -wdir --wdir \
         -path --path -prefix --prefix -launcher -bootstrap",
    ),
    (
        "srun",
        "-A --account -C --constraint -D --chdir -e --error -i --input -J --job-name -M --clusters -o \
         --output -p --partition -q --qos -w --nodelist -x --exclude --reservation --comment",
    ),
    ("taskset numactl nice ionice chrt nohup setsid stdbuf time timeout", "--output -o"),
];
const TWO_VALUES: [&str; 7] = ["-mca", "--mca", "-gmca", "--gmca", "--prtemca", "-env", "-genv"];

/// A command line, as its real program gets it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Invocation {
    pub program: Option<PathBuf>,
    pub environment: Environment,
    /// It may be started on other nodes.
    pub is_launched: bool,
    directory: PathBuf,
}

impl Invocation {
    /// `program` itself, even if it is a wrapper.
    pub fn direct(environment: Environment, program: Option<PathBuf>) -> Self {
        Self { program, environment, ..Self::default() }
    }

    /// `directory` is where the command starts, if not here. A wrapper in whose arguments no program
    /// is found counts as the program.
    pub fn of(mut words: &[OsString], environment: Environment, directory: Option<&Path>) -> Self {
        let directory = directory.map(Into::into).unwrap_or_default();
        let mut found = Self { environment, directory, ..Self::default() };
        while let Some((first, arguments)) = words.split_first() {
            found.program = Some(found.path(first));
            let mut inner = found.clone();
            let Some(rest) = inner.look_through(first, arguments) else { break };
            (found, words) = (inner, rest);
        }
        found
    }

    fn path(&self, word: &OsStr) -> PathBuf {
        if word.as_encoded_bytes().contains(&b'/') {
            self.directory.join(word)
        } else {
            word.into()
        }
    }

    fn is_program(&self, word: &OsStr) -> bool {
        which::which_in(self.path(word), self.environment.get(OsStr::new("PATH")), ".").is_ok()
    }

    /// The words from the wrapped command on.
    fn look_through<'a>(
        &mut self,
        wrapper: &OsStr,
        words: &'a [OsString],
    ) -> Option<&'a [OsString]> {
        let wrapper = Path::new(wrapper).file_name()?.to_str()?;
        // Debian's names end in `.openmpi` or `.mpich`.
        let wrapper = wrapper.split('.').next()?;
        let has = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
        let (names, with_value) = WRAPPERS.iter().find(|(names, _)| has(names, wrapper))?;
        self.is_launched |= has(names, "mpirun") || wrapper == "srun";

        let (mut at, mut follows_option) = (0, false);
        while let Some(word) = words.get(at) {
            let text = word.to_string_lossy();
            // All that follows is one string, which `env` splits by rules of its own.
            if wrapper == "env" && (text.starts_with("-S") || text.starts_with("--split-string")) {
                return None;
            }
            let count =
                if TWO_VALUES.contains(&&*text) { 2 } else { has(with_value, &text).into() };
            if text.starts_with('-') || wrapper == "env" && text.contains('=') {
                let values = words.get(at + 1..=at + count).unwrap_or_default();
                let values: Vec<_> = values.iter().map(|value| value.to_string_lossy()).collect();
                let mut parts: Vec<&str> = match text.split_once('=') {
                    Some((option, value)) if option.starts_with("--") => vec![option, value],
                    _ => vec![&text],
                };
                parts.extend(values.iter().map(|value| &**value));
                self.apply(wrapper, &parts);
                follows_option = wrapper != "env" && parts.len() == 1 && text != "--";
            } else {
                let is_mask = wrapper == "taskset" && text.chars().all(|c| c.is_ascii_hexdigit());
                let is_doubtful =
                    follows_option || is_mask || text.starts_with(|c: char| c.is_ascii_digit());
                if !is_doubtful || self.is_program(word) {
                    return Some(&words[at..]);
                }
                follows_option = false;
            }
            at += 1 + count;
        }
        None
    }

    fn apply(&mut self, wrapper: &str, option_and_values: &[&str]) {
        match (wrapper, option_and_values) {
            ("env", ["-" | "-i" | "--ignore-environment"]) => self.environment.clear(),
            ("env", ["-u" | "--unset", name]) => _ = self.environment.remove(OsStr::new(name)),
            ("env", ["-C", to]) | ("srun", ["-D", to]) => self.directory.push(to),
            (_, ["--chdir" | "-wd" | "-wdir" | "--wdir", to]) => self.directory.push(to),
            ("srun", ["--export", list]) => list.split(',').for_each(|item| self.assign(item)),
            ("env", [assignment]) | (_, ["-x", assignment]) => self.assign(assignment),
            (_, ["-env" | "-genv", name, value]) => self.assign(&format!("{name}={value}")),
            _ => {}
        }
    }

    fn assign(&mut self, assignment: &str) {
        self.environment
            .extend(assignment.split_once('=').map(|(name, to)| (name.into(), to.into())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> Invocation {
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        let environment =
            [("PATH", "/usr/bin:/bin"), ("A", "0")].map(|(a, b)| (a.into(), b.into()));
        Invocation::of(&words, environment.into(), None)
    }

    #[test]
    fn the_program_is_told_from_the_wrappers_values_and_its_own_arguments() {
        for (line, program) in [
            ("./app env sh", "./app"),
            ("/usr/bin/env -u sh B=/bin/sh ./misspelt sh", "./misspelt"),
            ("env -C /data ./app", "/data/./app"),
            ("mpirun.openmpi -np 4 --mca btl self --bind-to core -H test ./app -n 2", "./app"),
            ("mpirun --oversubscribe sh true", "sh"),
            ("srun -p test -J sh --gpus=8 --time 10:00 -l cat x", "cat"),
            ("taskset ff nice -n 5 timeout -s KILL 10s numactl --cpunodebind=0 -- app", "app"),
            ("taskset -c 0-3 dd", "dd"),
            ("env A=1", "env"),
            ("env -S sh -c", "env"),
            ("nice mpirun --mca btl", "mpirun"),
        ] {
            assert_eq!(of(line).program, Some(program.into()), "{line}");
        }
    }

    #[test]
    fn the_wrappers_variables_count() {
        for (line, value) in [
            ("env A=1=2 app A=3", Some("1=2")),
            ("env --unset=A app", None),
            ("env -i app", None),
            ("mpirun -x A -n 2 app", Some("0")),
            ("mpirun -x A=1 -n 2 app", Some("1")),
            ("mpiexec -genv A 1 app", Some("1")),
            ("srun --export=ALL,A=1 app", Some("1")),
        ] {
            assert_eq!(
                of(line).environment.remove(OsStr::new("A")),
                value.map(Into::into),
                "{line}"
            );
        }
    }
}
