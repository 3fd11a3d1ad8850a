//! Reading references that git keeps in its reftable format, which gix cannot.

use std::collections::BTreeMap;
use std::io::Read;

use gix_hash::{Kind, ObjectId};

/// A larger block is no block of git's.
const LARGEST_BLOCK: u64 = 1 << 24;

#[derive(Debug, PartialEq)]
pub enum Target {
    Object(ObjectId),
    Reference(Vec<u8>),
}

/// All the tables of one folder, the newer laid over the older.
#[derive(Default)]
pub struct Stack {
    pub references: BTreeMap<Vec<u8>, Target>,
    /// The id and message of each entry in a reference's log, by its key, which sorts newest first.
    logs: BTreeMap<Vec<u8>, (ObjectId, Vec<u8>)>,
}

impl Stack {
    /// Newest first.
    pub fn log(&self, name: &str) -> impl Iterator<Item = &(ObjectId, Vec<u8>)> {
        let keys = [name.as_bytes(), b"\0"].concat()..[name.as_bytes(), b"\x01"].concat();
        self.logs.range(keys).map(|(_, entry)| entry)
    }

    /// None if it is damaged.
    pub fn add_table(&mut self, table: &[u8], hash: Kind) -> Option<()> {
        let header = if *table.get(4)? == 1 { 24 } else { 28 };
        let (blocks, footer) = table.split_at_checked(table.len().checked_sub(header + 44)?)?;
        // The first block counts the file's header as its own.
        let (mut start, mut at) = (0, header);
        while blocks.get(at) == Some(&b'r') {
            let end = start + Bytes(&blocks[at + 1..]).number(3)?;
            self.add_references(blocks.get(at + 4..end)?, hash)?;
            start = end + blocks[end..].iter().take_while(|byte| **byte == 0).count();
            at = start;
        }
        let mut at = Bytes(&footer[header + 24..]).number(8)?.max(header);
        while blocks.get(at) == Some(&b'g') {
            let mut inflater = flate2::bufread::ZlibDecoder::new(blocks.get(at + 4..)?);
            let mut block = Vec::new();
            (&mut inflater).take(LARGEST_BLOCK).read_to_end(&mut block).ok()?;
            self.add_logs(&block, hash)?;
            at += 4 + inflater.total_in() as usize;
        }
        Some(())
    }

    fn add_references(&mut self, block: &[u8], hash: Kind) -> Option<()> {
        each_record(block, |name, form, value| {
            value.varint()?;
            let target = match form {
                0 => {
                    self.references.remove(name);
                    return Some(());
                }
                3 => Target::Reference(value.text()?.into()),
                _ => Target::Object(value.id(hash)?),
            };
            if form == 2 {
                value.id(hash)?;
            }
            self.references.insert(name.into(), target);
            Some(())
        })
    }

    fn add_logs(&mut self, block: &[u8], hash: Kind) -> Option<()> {
        each_record(block, |key, form, value| {
            if form == 0 {
                self.logs.remove(key);
                return Some(());
            }
            let (_old, new) = (value.id(hash)?, value.id(hash)?);
            let _who_and_when = (value.text()?, value.text()?, value.varint()?, value.take(2)?);
            self.logs.insert(key.into(), (new, value.text()?.into()));
            Some(())
        })
    }
}

/// Each key shares its start with the one before. `read` takes the record's value off the bytes.
fn each_record(
    block: &[u8],
    mut read: impl FnMut(&[u8], usize, &mut Bytes) -> Option<()>,
) -> Option<()> {
    let restarts = Bytes(&block[block.len().checked_sub(2)?..]).number(2)?;
    let mut records = Bytes(&block[..block.len().checked_sub(2 + 3 * restarts)?]);
    let mut key = Vec::new();
    while !records.0.is_empty() {
        key.truncate(records.varint()?);
        let length_and_form = records.varint()?;
        key.extend(records.take(length_and_form >> 3)?);
        read(&key, length_and_form & 7, &mut records)?;
    }
    Some(())
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, length: usize) -> Option<usize> {
        Some(self.take(length)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    fn varint(&mut self) -> Option<usize> {
        let mut value = 0usize;
        loop {
            let byte = self.number(1)?;
            value |= byte & 0x7f;
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    fn id(&mut self, hash: Kind) -> Option<ObjectId> {
        self.take(hash.len_in_bytes()).map(ObjectId::from_bytes_or_panic)
    }
}
