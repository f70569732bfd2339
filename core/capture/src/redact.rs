//! Removes credentials from what a capture says about its run, when it is written and when it is read.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::RunInfo;

const REDACTED: &str = "<redacted>";

/// These make a name secret wherever they occur in it.
const SECRET_SUBSTRINGS: [&str; 8] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
];
/// These do so as a whole word of the name.
const SECRET_WORDS: [&str; 13] = [
    "token",
    "key",
    "pwd",
    "pw",
    "pat",
    "pass",
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "creds",
    "sig",
    "signature",
];
/// A name that ends in one of these holds a size or a location, as `--token-budget` and `--key-file` do.
const HARMLESS_SUFFIXES: [&str; 14] = [
    "budget", "count", "dim", "dir", "file", "heads", "ids", "len", "length", "limit", "path",
    "size", "type", "types",
];

/// Splits at punctuation, digits and the humps of camel case.
fn split_words(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (vec![String::new()], ' ');
    for character in name.chars() {
        if !character.is_alphabetic() || (character.is_uppercase() && previous.is_lowercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_alphabetic()) {
            word.extend(character.to_lowercase());
        }
        previous = character;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether the value of an option or variable called `name` may be a credential.
pub fn is_secret_name(name: &str) -> bool {
    let words = split_words(name);
    if words.last().is_none_or(|last| HARMLESS_SUFFIXES.contains(&last.as_str())) {
        return false;
    }
    let joined = words.concat();
    SECRET_SUBSTRINGS.iter().any(|substring| joined.contains(substring))
        || joined.ends_with("token")
        || joined.ends_with("accesstokens")
        || words.iter().any(|word| SECRET_WORDS.contains(&word.as_str()))
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// Redacts a shell script, a URL, JSON or a header.
pub fn redact_text(text: &str) -> String {
    // The first group of each alternative is kept, and the rest of the match is the credential.
    static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r#"(?x) (://) [^/\s]+ (@)
            | (\b(?i:bearer|basic)\ +) [\w.~+/=-]{8,}
            | ((?:^|\s)(?:-u|--user|--proxy-user)[\ =]+["']?[^\s:]+:) [^\s"']+
            | \b(?: (?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AKIA|ASIA|AIza) [\w-]{16,}
                  | eyJ [\w-]+ \. [\w-]+ \. [\w-]+ )"#,
        )
    });
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"([\w.-]+)\\?["']?\s*[=:]\s*|(?:^|\s)(--?\w[\w.-]*) +"#));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        compile(r#"^(?:(?i:bearer|basic|token) +)?(?:"(?:\\.|[^"\\])*"?|'[^']*'?|\\.|[^\s&;"'])+"#)
    });

    // Most arguments are plain words, and compiling the patterns takes longer than a short run.
    if text.len() < 20 && !text.contains([' ', '\t', '\n', '=', ':']) {
        return text.into();
    }
    let text = CREDENTIAL.replace_all(text, |captures: &Captures| {
        let mut kept = captures.iter().skip(1).flatten().map(|group| group.as_str());
        format!("{}{REDACTED}{}", kept.next().unwrap_or(""), kept.next().unwrap_or(""))
    });
    let (mut redacted, mut rest) = (String::new(), &*text);
    while let Some(captures) = NAME.captures(rest) {
        let (head, tail) = rest.split_at(captures.get(0).map_or(0, |all| all.end()));
        let name = captures.iter().skip(1).flatten().next().map_or("", |name| name.as_str());
        let is_secret = is_secret_name(name) && !tail.starts_with("--");
        let value = is_secret.then(|| VALUE.find(tail)).flatten();
        redacted.extend([head, value.map_or("", |_| REDACTED)]);
        rest = &tail[value.map_or(0, |value| value.end())..];
    }
    redacted + rest
}

/// Returns `words` with the values of secret options and assignments, and credentials in URLs, replaced.
pub fn redact_command(words: &[String]) -> Vec<String> {
    let is_name = |text: &str| text.chars().all(|it| it.is_alphanumeric() || "_-.+".contains(it));
    let redact_word = |previous: &str, word: &String| {
        let follows_secret_option =
            previous.starts_with('-') && is_name(previous) && is_secret_name(previous);
        if follows_secret_option && !word.starts_with("--") {
            return REDACTED.into();
        }
        let follows_user_option = ["-u", "--user", "--proxy-user"].contains(&previous);
        match (word.split_once('='), word.split_once(':')) {
            (_, Some((user, _))) if follows_user_option => format!("{user}:{REDACTED}"),
            // The whole rest of the argument is the value, spaces and quotes included.
            (Some((name, _)), _) if is_name(name) && is_secret_name(name) => {
                format!("{name}={REDACTED}")
            }
            _ => redact_text(word),
        }
    };
    let previous_words = [""].into_iter().chain(words.iter().map(String::as_str));
    previous_words.zip(words).map(|(previous, word)| redact_word(previous, word)).collect()
}

fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact_text(text),
        Value::Object(entries) => {
            for (key, value) in entries {
                if is_secret_name(key) {
                    *value = REDACTED.into();
                } else {
                    redact_json(value);
                }
            }
        }
        _ => {}
    }
}

/// Whether a GPU runtime, loader or library is known to read the variable.
fn is_runtime_variable(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("runtime_variables.txt").split_whitespace().collect());
    NAMES.contains(name)
}

impl RunInfo {
    pub(crate) fn redact(&mut self) {
        self.command = redact_command(&self.command);
        for (name, value) in &mut self.environment {
            *value = if is_runtime_variable(name) { redact_text(value) } else { REDACTED.into() };
        }
        if let Some(options) = self.settings.get_mut("options") {
            redact_json(options);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(words: &[&str]) -> Vec<String> {
        redact_command(&Vec::from_iter(words.iter().map(|word| word.to_string())))
    }

    #[test]
    fn credentials_are_replaced_and_their_context_stays() {
        for (words, expected) in [
            (&["env", "HF_TOKEN=a b", "app"][..], "env HF_TOKEN=# app"),
            (
                &["--api-key", "x", "--hfToken=y", "-password", "-z"],
                "--api-key # --hfToken=# -password #",
            ),
            (&["+db.Pwd=x", "GPU_api_key=y", "AMD_PAT=z"], "+db.Pwd=# GPU_api_key=# AMD_PAT=#"),
            (&["--db=postgres://u:p@ss@host/db"], "--db=postgres://#@host/db"),
            (
                &["https://host/f?x=1&X-Amz-Signature=y&z=2"],
                "https://host/f?x=1&X-Amz-Signature=#&z=2",
            ),
            (&["-H", "Authorization: Token abc"], "-H Authorization: #"),
            (&["curl", "-u", "me:x"], "curl -u me:#"),
            (&["--env=WANDB_API_KEY=x"], "--env=WANDB_API_KEY=#"),
            (&["hf_abcdefghijklmnopqrstuvwxyz"], "#"),
            (&[r#"{"lr": 1, "secret": "a \" b" }"#], r#"{"lr": 1, "secret": # }"#),
            (
                &["sh", "-c", "export TOKEN='a b'; app -v --token x --n 2 && curl -u me:x h"],
                "sh -c export TOKEN=#; app -v --token # --n 2 && curl -u me:# h",
            ),
        ] {
            assert_eq!(redact(words).join(" "), expected.replace('#', REDACTED));
        }
    }

    #[test]
    fn ordinary_arguments_are_unchanged() {
        let words = [
            "python3",
            "-u",
            "train.py",
            "--max-tokens",
            "128",
            "--tokenizer=gpt2",
            "--key-file",
            "k.pem",
            "--num-key-value-heads",
            "8",
            "--use-auth",
            "--passes=3",
            "https://host/a@b",
            "PATH=/bin",
        ];
        assert_eq!(redact(&words), words);
    }

    #[test]
    fn no_random_context_lets_a_secret_through_and_redaction_is_idempotent() {
        let context = ["app", "-v", "--n 2", "a=b", "é", "x:y", "&&", "'q'", "\"r s\"", "--", "-"];
        let secrets = ["TOKEN=s3cr3t", "--password s3cr3t", "--key='s3cr3t'", "a://u:s3cr3t@h"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut parts = Vec::from_iter((0..4).map(|_| context[random.usize(..context.len())]));
            parts.insert(random.usize(..=4), secrets[random.usize(..secrets.len())]);
            let script = parts.join(" ");
            for words in [vec![script.as_str()], script.split(' ').collect()] {
                let redacted = redact(&words);
                assert!(!redacted.concat().contains("s3cr3t"), "{redacted:?}");
                assert_eq!(redact_command(&redacted), redacted);
            }
        }
    }
}
