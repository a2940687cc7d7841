//! The arguments of a step, as text.

use arrayvec::ArrayString;
use std::fmt::{self, Write};
use std::str::FromStr;

/// The name of a PMU, of one of its files, or of a sysctl. It has a fixed size, so that a step can
/// lie in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(ArrayString<48>);

impl Name {
    #[allow(missing_docs)]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Names become parts of paths, and must not lead out of their folder.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
        let is_name = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(is_plain)
            && !text.contains("..");
        match ArrayString::from(text) {
            Ok(name) if is_name => Ok(Self(name)),
            _ => Err(format!("{text:?} is not a name")),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! numbered {
    ($(#[$doc:meta] $type:ident, $letter:literal, $most:literal;)*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub u8);

        impl $type {
            /// How many a program may have.
            pub const MOST: usize = $most;

            /// Its place in a table.
            pub fn index(self) -> usize {
                self.0.into()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}{}", $letter, self.0)
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.strip_prefix($letter).and_then(|digits| digits.parse().ok()) {
                    Some(number @ ..$most) => Ok(Self(number)),
                    _ => Err(format!("{text:?} is not one of {0}0 to {0}{1}", $letter, $most - 1)),
                }
            }
        }
    )*};
}

numbered! {
    /// An event of a program: `e0`, `e1` and so on.
    EventName, "e", 64;
    /// A thread or a process of a program. It begins with `t0`.
    TaskName, "t", 8;
}

/// The words of a step that have not been read yet.
pub(crate) struct Words<'a>(pub Vec<&'a str>);

impl<'a> Words<'a> {
    pub fn first(&mut self, what: &str) -> Result<&'a str, String> {
        if self.0.is_empty() { Err(format!("the {what} is missing")) } else { Ok(self.0.remove(0)) }
    }

    /// Takes the word `name`, wherever it is.
    pub fn flag(&mut self, name: &str) -> bool {
        let place = self.0.iter().position(|word| *word == name);
        place.map(|place| self.0.remove(place)).is_some()
    }

    /// Takes the word `name=VALUE`, wherever it is.
    pub fn value(&mut self, name: &str) -> Option<&'a str> {
        let value = |word: &'a str| word.strip_prefix(name)?.strip_prefix('=');
        let place = self.0.iter().position(|word| value(word).is_some())?;
        value(self.0.remove(place))
    }
}

/// A number in decimal, or in hexadecimal after `0x`.
pub(crate) fn number<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    let wide = match text.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let wide = wide.map_err(|_| format!("{text:?} is not a number"))?;
    T::try_from(wide).map_err(|_| format!("{text} is out of range"))
}

/// A field of an action. `write` puts a space in front of whatever it writes.
pub(crate) trait Argument: Sized {
    fn write(&self, name: &str, text: &mut fmt::Formatter) -> fmt::Result;
    fn read(name: &str, words: &mut Words) -> Result<Self, String>;
}

macro_rules! by_position {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            fn write(&self, _: &str, text: &mut fmt::Formatter) -> fmt::Result {
                write!(text, " {self}")
            }

            fn read(name: &str, words: &mut Words) -> Result<Self, String> {
                words.first(name)?.parse()
            }
        }
    )*};
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            fn write(&self, name: &str, text: &mut fmt::Formatter) -> fmt::Result {
                write!(text, " {name}={self}")
            }

            fn read(name: &str, words: &mut Words) -> Result<Self, String> {
                number(words.value(name).ok_or_else(|| format!("{name}= is missing"))?)
            }
        }
    )*};
}

by_position!(EventName, TaskName, Name);
numbers!(u8, u16, u32, u64, i16, i32);

impl Argument for bool {
    fn write(&self, name: &str, text: &mut fmt::Formatter) -> fmt::Result {
        if *self { text.write_char(' ').and(text.write_str(name)) } else { Ok(()) }
    }

    fn read(name: &str, words: &mut Words) -> Result<Self, String> {
        Ok(words.flag(name))
    }
}

impl<T: fmt::Display + FromStr<Err: fmt::Display>> Argument for Option<T> {
    fn write(&self, name: &str, text: &mut fmt::Formatter) -> fmt::Result {
        self.as_ref().map_or(Ok(()), |value| write!(text, " {name}={value}"))
    }

    fn read(name: &str, words: &mut Words) -> Result<Self, String> {
        let parsed = words.value(name).map(str::parse).transpose();
        parsed.map_err(|error| format!("{name}=: {error}"))
    }
}
