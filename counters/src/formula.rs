//! Reads formulas: numbers, names, `+ - * /`, brackets, `min(a, b)` and `max(a, b)`.

use anyhow::{Result, bail, ensure};
use prof_abi::{Fact, Formula, Operator, Reduction};

use crate::names;

/// Plans travel as JSON, whose reader stops at 128 levels; an operation takes two.
pub const MAX_DEPTH: usize = 48;
/// Metrics that use each other could otherwise double in size at every step.
const MAX_TERMS: usize = 500;

const FACTS: [(&str, Fact); 7] = [
    ("CU_NUM", Fact::ComputeUnits),
    ("SIMD_NUM", Fact::Simds),
    ("SE_NUM", Fact::ShaderEngines),
    ("XCC_NUM", Fact::Dies),
    ("WAVE_SIZE", Fact::WaveSize),
    ("MAX_WAVES_PER_CU", Fact::MaxWavesPerComputeUnit),
    ("DURATION_NS", Fact::DurationNs),
];

pub fn fact(name: &str) -> Option<Fact> {
    let key = names::key(name);
    FACTS.iter().find(|(known, _)| names::key(known) == key).map(|(_, fact)| *fact)
}

/// `resolve` gives the formula that a name stands for.
pub fn parse(text: &str, resolve: &mut dyn FnMut(&str) -> Result<Formula>) -> Result<Formula> {
    let mut parser = Parser { rest: text, resolve };
    let formula = parser.sum(0)?;
    ensure!(parser.rest.trim().is_empty(), "expected an operator at {}", parser.place());
    Ok(formula)
}

/// Each event that a formula reads, once, in the order of first use.
pub fn inputs(formula: &Formula) -> Vec<(usize, Reduction)> {
    match formula {
        Formula::Event(event, reduction) => vec![(*event, *reduction)],
        Formula::Operation(_, left, right) => {
            let (mut all, mut more) = (inputs(left), inputs(right));
            more.retain(|input| !all.contains(input));
            all.extend(more);
            all
        }
        _ => Vec::new(),
    }
}

pub fn renumber(formula: &Formula, place: &impl Fn(usize) -> usize) -> Formula {
    match formula {
        Formula::Event(event, reduction) => Formula::Event(place(*event), *reduction),
        Formula::Operation(operator, left, right) => Formula::Operation(
            *operator,
            renumber(left, place).into(),
            renumber(right, place).into(),
        ),
        leaf => leaf.clone(),
    }
}

fn terms_and_depth(formula: &Formula) -> (usize, usize) {
    let Formula::Operation(_, left, right) = formula else { return (1, 0) };
    let (left, right) = (terms_and_depth(left), terms_and_depth(right));
    (left.0 + right.0, 1 + left.1.max(right.1))
}

fn operation(operator: Operator, left: Formula, right: Formula) -> Result<Formula> {
    let formula = Formula::Operation(operator, left.into(), right.into());
    let (terms, depth) = terms_and_depth(&formula);
    ensure!(terms <= MAX_TERMS, "written out, it has more than {MAX_TERMS} terms");
    ensure!(depth <= MAX_DEPTH, "written out, it is more than {MAX_DEPTH} operations deep");
    Ok(formula)
}

struct Parser<'a> {
    rest: &'a str,
    resolve: &'a mut dyn FnMut(&str) -> Result<Formula>,
}

impl<'a> Parser<'a> {
    fn place(&self) -> String {
        match self.rest.trim() {
            "" => "the end".into(),
            rest => format!("`{rest:.20}`"),
        }
    }

    fn accept(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        ensure!(self.accept(sign), "expected `{sign}` at {}", self.place());
        Ok(())
    }

    fn chain(
        &mut self,
        signs: [(char, Operator); 2],
        operand: impl Fn(&mut Self) -> Result<Formula>,
    ) -> Result<Formula> {
        let mut left = operand(self)?;
        while let Some((_, operator)) = signs.iter().find(|(sign, _)| self.accept(*sign)) {
            left = operation(*operator, left, operand(self)?)?;
        }
        Ok(left)
    }

    fn sum(&mut self, depth: usize) -> Result<Formula> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], |parser| {
            let signs = [('*', Operator::Multiply), ('/', Operator::Divide)];
            parser.chain(signs, |parser| parser.operand(depth))
        })
    }

    /// A name or a number, with the sign of an exponent as in `1e-9`.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let is_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let belongs = |&(at, c): &(usize, char)| {
            c.is_ascii_alphanumeric()
                || "_.[]".contains(c)
                || is_number && "+-".contains(c) && text[..at].ends_with(['e', 'E'])
        };
        let (word, rest) = text.split_at(text.char_indices().take_while(belongs).count());
        self.rest = rest;
        word
    }

    fn operand(&mut self, depth: usize) -> Result<Formula> {
        ensure!(depth <= MAX_DEPTH, "it is more than {MAX_DEPTH} brackets deep");
        if self.accept('-') {
            return operation(Operator::Subtract, Formula::Number(0.0), self.operand(depth + 1)?);
        }
        if self.accept('(') {
            let inner = self.sum(depth + 1)?;
            return self.expect(')').map(|()| inner);
        }
        let word = self.word();
        ensure!(!word.is_empty(), "expected a number or a name at {}", self.place());
        if !word.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return match word.parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(Formula::Number(number)),
                _ => bail!("`{word:.40}` is not a number"),
            };
        }
        if !self.accept('(') {
            return fact(word).map_or_else(|| (self.resolve)(word), |fact| Ok(Formula::Fact(fact)));
        }
        let operator = match word.to_ascii_lowercase().as_str() {
            "min" => Operator::Min,
            "max" => Operator::Max,
            _ => bail!(
                "the only functions are min(a, b) and max(a, b), not `{word:.40}`. To combine a \
                 counter's instances, end its name in _sum, _avr, _min or _max"
            ),
        };
        let left = self.sum(depth + 1)?;
        self.expect(',')?;
        let right = self.sum(depth + 1)?;
        self.expect(')')?;
        operation(operator, left, right)
    }
}
