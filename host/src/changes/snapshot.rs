//! The state of a workspace at one moment. These types are the stored format: see `storage`.

use std::collections::BTreeMap;
use std::io::{self, Read};

use gix::hash::Kind;
use serde::{Deserialize, Serialize};

use super::files::{Stamp, ancestors, base_name, join, parent};
use super::rules::Rules;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// By path. Skipped folders are absent.
    pub folders: BTreeMap<Vec<u8>, Folder>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Folder {
    pub mode: u32,
    /// Nothing is known of what it holds.
    pub unreadable: bool,
    pub has_git: bool,
    /// The ignore rules that start here. Only a first snapshot has any.
    pub rules: Rules,
    /// Sorted by name.
    pub files: Vec<File>,
    /// The names of sockets, pipes and devices.
    pub special: Vec<Vec<u8>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct File {
    pub name: Vec<u8>,
    pub version: Version,
    pub certainty: Certainty,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Certainty {
    /// The id holds for as long as the stamp does.
    Settled,
    /// The id, if there is one, is a guess until the file has been read.
    Unsure,
    Unreadable,
}

/// A file's or a link's content and mode.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Version {
    pub stamp: Stamp,
    pub ignored: bool,
    /// Absent if the content was not read.
    pub id: Option<Id>,
    pub place: Place,
}

/// What a path holds, if anything.
pub type State = Option<Version>;

pub fn is_same(one: &State, other: &State) -> bool {
    one.zip(*other).map_or(one.is_none() && other.is_none(), |(one, other)| one.is_same(&other))
}

/// Where content can be had again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Nowhere,
    Git { repository: usize },
    Pack { offset: u64, length: u64 },
}

/// The id that git gives these bytes, so that its index can vouch for a file that was never read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Id {
    Sha1([u8; 20]),
    Sha256([u8; 32]),
}

/// One workspace uses one: that of its repository.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hash {
    #[default]
    Sha1,
    Sha256,
}

impl Snapshot {
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.folders.values().flat_map(|folder| &folder.files)
    }

    /// Each file, with the path of its folder.
    pub fn placed_files(&self) -> impl Iterator<Item = (&[u8], &File)> {
        let folders = self.folders.iter();
        folders.flat_map(|(path, folder)| folder.files.iter().map(move |file| (&path[..], file)))
    }

    pub fn file_in(&self, folder: &[u8], name: &[u8]) -> Option<&File> {
        self.folders.get(folder)?.file(name)
    }

    pub fn file(&self, path: &[u8]) -> Option<&File> {
        self.file_in(parent(path), base_name(path))
    }

    pub fn file_mut(&mut self, path: &[u8]) -> Option<&mut File> {
        let files = &mut self.folders.get_mut(ancestors(path).next_back()?)?.files;
        let at = files.binary_search_by(|file| file.name.as_slice().cmp(base_name(path))).ok()?;
        Some(&mut files[at])
    }

    /// Whether this folder, or one that holds it, could not be listed.
    pub fn is_blind_at(&self, folder: &[u8]) -> bool {
        let mut known = ancestors(folder).chain([folder]).rev().filter_map(|p| self.folders.get(p));
        known.next().is_some_and(|nearest| nearest.unreadable)
    }

    pub fn unreadable(&self) -> impl Iterator<Item = Vec<u8>> {
        self.folders.iter().flat_map(|(path, folder)| {
            let files = folder.files.iter().filter(|file| file.certainty == Certainty::Unreadable);
            let files = files.map(|file| join(path, &file.name));
            folder.unreadable.then(|| path.clone()).into_iter().chain(files)
        })
    }

    pub fn special(&self) -> impl Iterator<Item = Vec<u8>> {
        let folders = self.folders.iter();
        folders.flat_map(|(path, folder)| folder.special.iter().map(|name| join(path, name)))
    }
}

impl Folder {
    pub fn file(&self, name: &[u8]) -> Option<&File> {
        let found = self.files.binary_search_by(|file| file.name.as_slice().cmp(name));
        found.ok().map(|at| &self.files[at])
    }
}

impl File {
    pub fn unread(name: Vec<u8>, stamp: Stamp, ignored: bool) -> Self {
        let version = Version { stamp, ignored, id: None, place: Place::Nowhere };
        Self { name, version, certainty: Certainty::Unsure }
    }

    pub fn is_unsure(&self) -> bool {
        self.certainty == Certainty::Unsure
    }

    /// Takes over what an earlier snapshot knew, as a fact or as a guess.
    pub fn recall(&mut self, earlier: &File) {
        let (now, then) = (self.version.stamp, earlier.version.stamp);
        if now.size == then.size {
            self.version.id = earlier.version.id;
            self.version.place = earlier.version.place;
        }
        if now == then && earlier.certainty == Certainty::Settled {
            self.certainty = Certainty::Settled;
        }
    }
}

impl Version {
    /// Whether it is of a kind that no copy is ever made of.
    pub fn is_unkept(&self, largest_kept: u64) -> bool {
        self.ignored || self.stamp.size > largest_kept
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let kind = |version: &Self| (version.stamp.mode, version.stamp.link);
        match (self.id, other.id) {
            (Some(mine), Some(theirs)) => mine == theirs && kind(self) == kind(other),
            _ => self.stamp == other.stamp,
        }
    }
}

impl Id {
    pub fn from_git(id: &gix::oid) -> Option<Self> {
        let bytes = id.as_bytes();
        bytes.try_into().map(Self::Sha1).or_else(|_| bytes.try_into().map(Self::Sha256)).ok()
    }

    pub fn to_git(self) -> gix::ObjectId {
        match self {
            Self::Sha1(bytes) => gix::ObjectId::from_bytes_or_panic(&bytes),
            Self::Sha256(bytes) => gix::ObjectId::from_bytes_or_panic(&bytes),
        }
    }

    pub fn hash(self) -> Hash {
        Hash::of_git(self.to_git().kind())
    }
}

impl Hash {
    pub fn of_git(kind: Kind) -> Self {
        if kind == Kind::Sha256 { Self::Sha256 } else { Self::Sha1 }
    }

    pub fn to_git(self) -> Kind {
        if self == Self::Sha256 { Kind::Sha256 } else { Kind::Sha1 }
    }

    pub fn id(self, content: &[u8]) -> Option<Id> {
        let id = gix::objs::compute_hash(self.to_git(), gix::objs::Kind::Blob, content);
        Id::from_git(&id.ok()?)
    }

    pub fn id_of_stream(self, mut content: impl Read, size: u64) -> io::Result<Option<Id>> {
        let id = gix::objs::compute_stream_hash(
            self.to_git(),
            gix::objs::Kind::Blob,
            &mut content,
            size,
            &mut gix::progress::Discard,
            || false,
        );
        Ok(Id::from_git(&id.map_err(io::Error::other)?))
    }
}
