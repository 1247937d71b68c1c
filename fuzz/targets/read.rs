//! Any bytes are read or refused, and a model that is read survives being stored.
//!
//! `FORMAT` is a file extension, or `evid` for evidence, which may be gzipped.
#![no_main]

use std::sync::LazyLock;

use loopfold::{Dialect, Format, Model, from_bytes, read_bytes, read_evidence, to_bytes};

static FORMAT: LazyLock<String> = LazyLock::new(|| std::env::var("FORMAT").expect("set FORMAT"));
static FILE: LazyLock<tempfile::NamedTempFile> =
    LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if *FORMAT == "evid" {
        std::fs::write(FILE.path(), bytes).unwrap();
        let _ = read_evidence(FILE.path(), &Model::with_state_counts([2, 3, 1, 4]).unwrap());
        return;
    }
    let (format, mut bytes): (Format, _) = (FORMAT.parse().unwrap(), bytes.to_vec());
    // No mutation would get past the checksum.
    if let Some((body, sum)) = bytes.split_last_chunk_mut().filter(|_| format == Format::Native) {
        let mut crc = flate2::Crc::new();
        crc.update(body);
        *sum = crc.sum().to_le_bytes();
    }
    let dialect = [None, None, Some(Dialect::PyAgrum), Some(Dialect::Pgmpy)][bytes.len() % 4];
    if let Ok(model) = read_bytes(&bytes, format, dialect) {
        let copy = from_bytes(&to_bytes(&model)).unwrap();
        assert!(
            copy.parameters() == model.parameters() && copy.is_bayes_net() == model.is_bayes_net()
        );
    }
});
