//! Options that are chosen by name.

use super::{Result, invalid_argument};

/// The value with this name, in any letter case; or else all the names, as a list to show.
pub(crate) fn lookup<T: Copy>(names: &[(&str, T)], name: &str) -> Result<T, String> {
    let found = names.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found
        .map(|&(_, value)| value)
        .ok_or_else(|| names.iter().map(|&(known, _)| known).collect::<Vec<_>>().join(", "))
}

/// [`lookup`] for the value of an option.
pub(crate) fn choice<T: Copy>(option: &str, names: &[(&str, T)], name: &str) -> Result<T> {
    lookup(names, name)
        .map_err(|known| invalid_argument!("{option} must be one of {known}, not {name:?}"))
}
