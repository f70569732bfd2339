//! Reads one TOML file of settings. Every error has its line.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::Settings;
use crate::settings::{Layer, normal_key};
use crate::suggest::suggestion;

const MAX_BYTES: u64 = 1 << 20;
const MAX_NAMES: usize = 1000;

#[derive(Debug)]
pub struct File {
    pub top: Section,
    /// In the file's order, as are the jobs.
    pub profiles: Vec<Section>,
    pub jobs: Vec<Section>,
}

#[derive(Debug)]
pub struct Section {
    /// As typed. The top of a file has the file's name.
    pub name: String,
    pub extends: Vec<Reference>,
    pub layer: Layer,
}

#[derive(Clone, Debug)]
pub struct Reference {
    pub name: String,
    /// The file and line.
    pub origin: String,
}

pub fn read(path: &Path) -> Result<File> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
        String::from_utf8(bytes).ok().context("it is not UTF-8 text; save it as that")
    };
    let text =
        read().with_context(|| format!("cannot read the configuration {}", path.display()))?;
    let mut file = parse(&text, &path.display().to_string())?;
    // A file means the same from whatever directory it is used.
    for section in file.profiles.iter_mut().chain(&mut file.jobs).chain([&mut file.top]) {
        section.layer.settings.change_paths(&|inner| path.with_file_name("").join(inner));
    }
    Ok(file)
}

pub fn parse(text: &str, name: &str) -> Result<File> {
    let source = Source { name, line_ends: text.match_indices('\n').map(|end| end.0).collect() };
    let mut table = source
        .normal(DeTable::parse(text).map_err(|error| source.explain(&error, &[]))?.into_inner())?;
    let profiles = source.named_sections(&mut table, "profiles")?;
    let jobs = source.named_sections(&mut table, "jobs")?;
    Ok(File { top: source.section(name, table, &["extends", "profiles", "jobs"])?, profiles, jobs })
}

struct Source<'a> {
    name: &'a str,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, 1 + self.line_ends.partition_point(|&end| end < offset))
    }

    fn error<T>(&self, at: &Spanned<T>, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}: {message}", self.place(at.span().start))
    }

    fn explain(&self, error: &toml::de::Error, other_keys: &[&str]) -> anyhow::Error {
        let place = self.place(error.span().unwrap_or_default().start);
        anyhow!("{place}: {}", reword(error.message(), other_keys))
    }

    fn normal<'i>(&self, table: DeTable<'i>) -> Result<DeTable<'i>> {
        let mut normal = DeTable::new();
        for (key, value) in table {
            let key = Spanned::new(key.span(), normal_key(key.get_ref()).into());
            ensure!(
                normal.insert(key.clone(), value).is_none(),
                self.error(&key, format_args!("`{key}` is given twice"))
            );
        }
        Ok(normal)
    }

    /// Makes the keys normal in `value` and in the tables inside it.
    fn normalise(&self, value: &mut DeValue) -> Result<()> {
        if let DeValue::Table(table) = value {
            *table = self.normal(std::mem::take(table))?;
            table.iter_mut().try_for_each(|(_, inner)| self.normalise(inner.get_mut()))?;
        }
        Ok(())
    }

    fn named_sections(&self, top: &mut DeTable, key: &str) -> Result<Vec<Section>> {
        let Some(all) = top.remove(key) else { return Ok(Vec::new()) };
        let table = |value: Spanned<_>| {
            let misshapen =
                self.error(&value, format_args!("give each its own table, such as [{key}.NAME]"));
            if let DeValue::Table(table) = value.into_inner() { Ok(table) } else { Err(misshapen) }
        };
        let all = table(all)?;
        self.normal(all.clone())?;
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(name, _)| name.span().start);
        if let Some((name, _)) = all.get(MAX_NAMES) {
            return Err(self.error(name, format_args!("a file has at most {MAX_NAMES} {key}")));
        }
        let section = |(name, value): (Spanned<std::borrow::Cow<str>>, _)| {
            // A job's name becomes part of the names of files.
            let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
            ensure!(
                !name.get_ref().is_empty() && name.get_ref().chars().all(is_plain),
                self.error(&name, "a name is made of letters, digits, `-` and `_`")
            );
            self.section(name.get_ref(), self.normal(table(value)?)?, &["extends"])
        };
        all.into_iter().map(section).collect()
    }

    fn section(&self, name: &str, mut table: DeTable, other_keys: &[&str]) -> Result<Section> {
        let extends = table.remove("extends").map_or(Ok(Vec::new()), |it| self.references(&it))?;
        // Not the environment: the names of variables are the program's business.
        table.get_mut("options").map_or(Ok(()), |options| self.normalise(options.get_mut()))?;
        let keys = table.keys().map(|key| key.get_ref().to_string()).collect();
        let mut settings = Settings::deserialize(Deserializer::from(Spanned::new(0..0, table)))
            .map_err(|error| self.explain(&error, other_keys))?;
        settings.options.iter_mut().for_each(|choice| choice.origin = self.place(choice.offset));
        Ok(Section { name: name.into(), extends, layer: Layer { settings, keys } })
    }

    fn references(&self, value: &Spanned<DeValue>) -> Result<Vec<Reference>> {
        let names = value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list);
        ensure!(
            names.len() <= MAX_NAMES,
            self.error(value, format_args!("the limit is {MAX_NAMES} names"))
        );
        let reference = |name: &Spanned<DeValue>| match name.get_ref().as_str() {
            Some(text) => {
                Ok(Reference { name: text.into(), origin: self.place(name.span().start) })
            }
            None => Err(self.error(name, "write a name in quotes, or a list of them")),
        };
        names.iter().map(reference).collect()
    }
}

/// Puts serde's commonest messages in the words of TOML.
fn reword(message: &str, other_keys: &[&str]) -> String {
    let unknown = message.strip_prefix("unknown field `");
    if let Some((key, known)) = unknown.and_then(|rest| rest.rsplit_once("`, expected")) {
        let known = known.split('`').skip(1).step_by(2).chain(other_keys.iter().copied());
        format!("unknown key `{key}`; {}", suggestion(key, known))
    } else if message.ends_with("expected a sequence") {
        "write a list, in square brackets".into()
    } else if let Some((found, kind @ ("u16" | "a nonzero u16" | "a nonzero u32"))) =
        message.rsplit_once(", expected ")
    {
        let (least, most) = (
            u8::from(kind.contains("nonzero")),
            if kind.ends_with("16") { u16::MAX.into() } else { u32::MAX },
        );
        format!("{found}; write a number from {least} to {most}, without quotes")
    } else {
        message.trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "command = ['./app', '4']\nworking_directory = 'build'\nbackends = ['a']\n\n\
                          [environment]\nMixed_Case = 1\n\n[options.a]\ndevice_times = false\n\
                          [profiles.p]\nexports = ['csv']\n[jobs.j]\nextends = 'p'\ndelay = 2\n";

    fn settings(text: &str) -> Settings {
        let mut settings = parse(text, "p.toml").unwrap().top.layer.settings;
        settings.options.iter_mut().for_each(|choice| choice.offset = 0);
        settings
    }

    fn error(text: &str) -> String {
        parse(text, "p.toml").unwrap_err().to_string()
    }

    #[test]
    fn a_file_as_people_save_it_means_the_same() {
        let clean = settings(SAMPLE);
        assert_eq!(clean.environment, [("Mixed_Case".into(), "1".into())]);
        assert_eq!(clean.options[0].origin, "p.toml:9");
        let typed = SAMPLE
            .replace("working_directory", "Working-Directory")
            .replace("[options.a]", "[Options.A]");
        for variant in [SAMPLE.replace('\n', "\r\n"), format!("\u{feff}{SAMPLE}"), typed] {
            assert_eq!(settings(&variant), clean);
        }
    }

    #[test]
    fn errors_name_the_line_and_the_fix() {
        assert_eq!(
            error("force = true\n\noutptu = 'x'"),
            "p.toml:3: unknown key `outptu`; did you mean `output`?"
        );
        assert_eq!(
            error("\n[option.a]\nb = 1"),
            "p.toml:2: unknown key `option`; did you mean `options`?"
        );
        assert!(
            error("\ncommand = './app 4'").starts_with("p.toml:2: write the command as a list")
        );
        for (text, expected) in [
            ("[jobs.a]\n\nextend = 'b'", "p.toml:3: unknown key `extend`; did you mean `extends`?"),
            ("[profile.a]", "p.toml:1: unknown key `profile`; did you mean `profiles`?"),
            ("\n[[jobs]]", "p.toml:2: give each its own table, such as [jobs.NAME]"),
            ("[jobs]\nquiet = true", "p.toml:2: give each its own table, such as [jobs.NAME]"),
            ("[jobs.'../a']", "p.toml:1: a name is made of letters, digits, `-` and `_`"),
            (
                "repeat = 0",
                "p.toml:1: invalid value: integer `0`; write a number from 1 to 65535, without quotes",
            ),
            ("extends = 1", "p.toml:1: write a name in quotes, or a list of them"),
            ("backends = 'hip'", "p.toml:1: write a list, in square brackets"),
            (
                "exports = ['perfeto']",
                "p.toml:1: unknown format `perfeto`; did you mean `perfetto`?",
            ),
            (
                "[environment]\nA = 10.3",
                "p.toml:2: expected true, false, a whole number or a string",
            ),
            ("\nthreshold = 'some'", "p.toml:2: write a percentage, such as 5%"),
        ] {
            assert_eq!(error(text), expected);
        }
        assert!(error("force = 'yes'").starts_with("p.toml:1: invalid type"));
        assert!(error("force = true\nFORCE = true").ends_with("`force` is given twice"));
    }

    #[test]
    fn any_edit_gives_settings_or_an_error_with_a_line() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut text: Vec<char> = SAMPLE.chars().collect();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..text.len());
                text[at] =
                    random.choice("[]='\"\n.#,{}é\0`x ".chars().collect::<Vec<_>>()).unwrap();
            }
            let text: String = text.into_iter().collect();
            if let Err(error) = parse(&text, "p.toml") {
                let line: usize = error.to_string().split(':').nth(1).unwrap().parse().unwrap();
                assert!(line <= text.split('\n').count(), "{text}: {error}");
            }
        }
    }
}
