//! The event model that reports and exports are built on.

use std::borrow::Cow;

use crate::Catalog;
use crate::catalog::{Layout, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Timed,
    /// Device work that ended with no times: it failed, or was only counted.
    Untimed,
    /// Its end was never seen.
    Unfinished,
}

/// How device work came to run. `call_ns <= queued_ns <= submitted_ns <= start_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Into [`Catalog::queues`].
    pub queue: usize,
    /// When the launching call began, or, for work submitted outside it, when that was.
    pub call_ns: u64,
    /// When that call returned, if it was made on the submitting thread and did return.
    pub returned_ns: Option<u64>,
    pub queued_ns: Option<u64>,
    pub submitted_ns: Option<u64>,
}

/// A range that was open when device work was launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EnclosingRange {
    /// Into [`Catalog::names`].
    pub name: usize,
    pub start_ns: u64,
    /// The last counter of its label.
    pub number: Option<u64>,
}

/// Times are nanoseconds on the host clock. Unless the state is `Timed`, both are when it was begun.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Into [`Catalog::names`].
    pub name: usize,
    /// Into [`Catalog::processes`].
    pub process: usize,
    /// For device work, the thread that submitted it.
    pub tid: u32,
    pub thread_name: &'a str,
    pub state: State,
    pub start_ns: u64,
    pub end_ns: u64,
    /// See [`Catalog::status`].
    pub status: i32,
    /// Shared by a call and its device work, and unique in the capture. 0 if there is no call.
    pub correlation: u64,
    /// A call that launched device work.
    pub has_work: bool,
    /// Set for device work only.
    pub launch: Option<Launch>,
    /// For device work, the ranges open on its thread at its launch, outermost first. Each name
    /// occurs once.
    pub ranges: &'a [EnclosingRange],
    pub fields: Fields<'a>,
    /// What was measured while device work ran.
    pub counters: Fields<'a>,
}

impl Event<'_> {
    #[inline]
    pub fn without_counters(&self) -> Cow<'_, Self> {
        match self.counters.is_empty() {
            true => Cow::Borrowed(self),
            false => {
                Cow::Owned(Self { counters: Fields { values: &[], ..self.counters }, ..*self })
            }
        }
    }

    #[inline]
    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Number(u64),
    /// Always finite.
    Real(f64),
    Address(u64),
    Text(&'a str),
    /// One to three dimensions.
    Size(&'a [u64]),
}

impl Value<'_> {
    /// What a counter can be.
    #[inline]
    pub fn quantity(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number as f64),
            Self::Real(real) => Some(real),
            _ => None,
        }
    }
}

/// The details that an event's plugin declared, such as `bytes`, `direction`, `grid` and `workgroup`.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) layout: &'a Layout,
    pub(crate) values: &'a [u64],
}

impl<'a> Fields<'a> {
    /// Fields with equal identities are equal, for as long as their captures are open.
    #[inline]
    pub fn identity(self) -> (usize, &'a [u64]) {
        (self.layout.as_ptr().addr(), self.values)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.values.is_empty()
    }

    #[inline]
    fn raw(self) -> impl Iterator<Item = (&'a str, Shape, &'a [u64])> {
        let mut values = self.values;
        self.layout.iter().map_while(move |(name, shape)| {
            let own = values.split_off(..if *shape == Shape::Size { 3 } else { 1 })?;
            Some((name.as_str(), *shape, own))
        })
    }

    #[inline]
    fn value(self, shape: Shape, own: &'a [u64]) -> Option<Value<'a>> {
        Some(match shape {
            Shape::Number => Value::Number(own[0]),
            Shape::Real => Value::Real(Some(f64::from_bits(own[0])).filter(|it| it.is_finite())?),
            Shape::Address => Value::Address(own[0]),
            Shape::Text => {
                Value::Text(self.catalog.text(u32::try_from(own[0]).ok().filter(|&id| id != 0)?))
            }
            Shape::Size => Value::Size(&own[..=own.iter().rposition(|&size| size != 0)?]),
        })
    }

    /// With those that have no value.
    #[inline]
    pub fn declared(self) -> impl Iterator<Item = (&'a str, Option<Value<'a>>)> {
        self.raw().map(move |(name, shape, own)| (name, self.value(shape, own)))
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.declared().filter_map(|(name, value)| Some((name, value?)))
    }

    /// Where the field's values are among those of [`Self::identity`].
    pub fn locate(self, name: &str) -> Option<std::ops::Range<usize>> {
        let mut end = 0;
        self.raw().find_map(|(field, _, own)| {
            end += own.len();
            (field == name).then_some(end - own.len()..end)
        })
    }

    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let (_, shape, own) = self.raw().find(|field| field.0 == name)?;
        self.value(shape, own)
    }

    #[inline]
    pub fn number(self, name: &str) -> Option<u64> {
        match self.get(name)? {
            Value::Number(number) | Value::Address(number) => Some(number),
            _ => None,
        }
    }

    /// The product of a size's dimensions.
    pub fn volume(self, name: &str) -> Option<u64> {
        let Value::Size(size) = self.get(name)? else { return None };
        Some(size.iter().fold(1, |all, &along| all.saturating_mul(along)))
    }

    #[inline]
    pub fn text(self, name: &str) -> Option<&'a str> {
        if let Value::Text(text) = self.get(name)? { Some(text) } else { None }
    }
}
