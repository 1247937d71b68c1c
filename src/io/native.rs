//! The native format, which holds everything. `docs/files.md` defines it.

use super::text::{Parsed, fault};
use crate::model::{Group, Kind, Model, States};
use crate::runtime::memory::reserved;
use crate::table::Scale;

const MAGIC: &[u8] = b"LOOPFOLD";
const VERSION: u64 = 1;
/// How a variable's labels are given.
const NUMBERED: u64 = 0;
const LISTED: u64 = 1;
const AS_BEFORE: u64 = 2;

/// Appends a whole number, seven bits to a byte with the lowest first.
fn number(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn text(out: &mut Vec<u8>, text: &str) {
    number(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

pub(super) fn encode(model: &Model) -> Vec<u8> {
    let variables = model.variables();
    let bulk: usize = model
        .groups()
        .map(|(_, group)| 8 * group.parameters.len() + 4 * group.len() * group.shape.len() + 32)
        .sum();
    let mut out = reserved(bulk + 16 * variables.len() + 64);
    out.extend_from_slice(MAGIC);
    let [height, width] = model.grid_shape().map_or([0; 2], |[height, width]| [height + 1, width]);
    [VERSION as usize, variables.len(), variables.plainly_numbered(), height, width]
        .into_iter()
        .for_each(|value| number(&mut out, value as u64));
    for (variable, &size) in variables.sizes.iter().enumerate() {
        number(&mut out, size.into());
        if variable >= variables.plainly_numbered() {
            text(&mut out, &variables.name(variable));
            let form = if !variables.has_labels(variable) {
                NUMBERED
            } else if variables.shares_labels(variable) {
                AS_BEFORE
            } else {
                LISTED
            };
            number(&mut out, form);
            (0..size as usize)
                .filter(|_| form == LISTED)
                .for_each(|state| text(&mut out, &variables.label(variable, state)));
        }
    }
    number(&mut out, model.groups().count() as u64);
    for (_, group) in model.groups() {
        let (kind, cap) = match group.kind {
            Kind::Dense => (0, None),
            Kind::Ising => (1, None),
            Kind::Potts => (2, None),
            Kind::TruncatedLinear { cap } => (3, Some(cap)),
        };
        let flags = usize::from(group.scale == Scale::Log) | usize::from(group.is_cpt) << 1;
        [kind, flags, group.shape.len(), group.len(), group.parameters.len()]
            .into_iter()
            .for_each(|value| number(&mut out, value as u64));
        out.extend(cap.into_iter().flat_map(f64::to_le_bytes));
        out.extend(group.scopes(0..group.len()).iter().flat_map(|variable| variable.to_le_bytes()));
        out.extend(group.parameters.iter().flat_map(|value| value.to_le_bytes()));
    }
    out.extend(checksum(&out));
    out
}

struct Decoder<'a>(&'a [u8]);

fn damaged<T>(cause: impl std::fmt::Display) -> Parsed<T> {
    fault(0, format!("the file is damaged: {cause}"))
}

impl<'a> Decoder<'a> {
    fn take(&mut self, count: usize, each: usize) -> Parsed<&'a [u8]> {
        self.0
            .split_off(..count.saturating_mul(each))
            .map_or_else(|| damaged("it is shorter than it declares"), Ok)
    }

    fn number(&mut self) -> Parsed<usize> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.take(1, 1)?[0];
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        damaged("a number is too long")
    }

    fn text(&mut self) -> Parsed<&'a str> {
        let len = self.number()?;
        str::from_utf8(self.take(len, 1)?).or_else(damaged)
    }

    fn floats(&mut self, count: usize) -> Parsed<Vec<f64>> {
        let bytes = self.take(count, 8)?.as_chunks().0;
        let mut floats = reserved(count);
        floats.extend(bytes.iter().map(|&bytes| f64::from_le_bytes(bytes)));
        Ok(floats)
    }

    fn variables(&mut self) -> Parsed<Model> {
        let (count, numbered, height, width) =
            (self.number()?, self.number()?, self.number()?, self.number()?);
        let sizes = (0..numbered).map(|_| self.number()).collect::<Parsed<Vec<_>>>()?;
        let mut model = Model::with_state_counts(sizes).or_else(damaged)?;
        for _ in numbered..count {
            let (size, name) = (self.number()?, self.text()?);
            match self.number()? as u64 {
                NUMBERED => model.add_variable(name, size),
                LISTED => model.add_variable(
                    name,
                    States::Labels(
                        (0..size).map(|_| self.text().map(String::from)).collect::<Parsed<_>>()?,
                    ),
                ),
                _ => model.add_like_last(name),
            }
            .or_else(damaged)?;
        }
        match height.checked_sub(1) {
            Some(height) => model.on_grid([height, width]).or_else(damaged),
            None => Ok(model),
        }
    }

    fn group(&mut self, model: &Model) -> Parsed<Group> {
        let (kind, flags, arity, len, parameters) =
            (self.number()?, self.number()?, self.number()?, self.number()?, self.number()?);
        let kind = match kind {
            0 => Kind::Dense,
            1 => Kind::Ising,
            2 => Kind::Potts,
            3 => Kind::TruncatedLinear { cap: self.floats(1)?[0] },
            _ => return damaged("a kind of factor is unknown"),
        };
        if arity == 0 && len > parameters.max(1 << 16) {
            return damaged("it has too many factors without variables");
        }
        let scopes = self
            .take(len, arity.saturating_mul(4))?
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| u32::from_le_bytes(bytes) as usize)
            .collect::<Vec<_>>();
        let scale = if flags & 1 == 1 { Scale::Log } else { Scale::Linear };
        let group = Group::from_flat(
            model.variables(),
            &scopes,
            [len, arity],
            kind,
            scale,
            self.floats(parameters)?,
        )
        .or_else(damaged)?;
        if flags & 2 == 2 { group.into_cpts(model.variables()).or_else(damaged) } else { Ok(group) }
    }
}

pub(super) fn decode(bytes: &[u8]) -> Parsed<Model> {
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        return fault(0, "this is not a loopfold file");
    };
    let mut decoder = Decoder(rest);
    let version = decoder.number()?;
    if version as u64 != VERSION {
        return fault(
            0,
            format!(
                "the file has format version {version}, and this release reads {VERSION}; upgrade loopfold"
            ),
        );
    }
    match decoder.0.split_last_chunk() {
        Some((body, sum)) if *sum == checksum(&bytes[..bytes.len() - 4]) => decoder.0 = body,
        _ => return damaged("its checksum is wrong, as when it is cut short"),
    }
    let mut model = decoder.variables()?;
    for _ in 0..decoder.number()? {
        let group = decoder.group(&model)?;
        model.push(group).or_else(damaged)?;
    }
    model.ancestral_order().or_else(|(_, error)| damaged(error))?;
    if decoder.0.is_empty() { Ok(model) } else { damaged("it is longer than it declares") }
}
