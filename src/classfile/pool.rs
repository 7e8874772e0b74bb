//! A class's constant pool as JVMTI hands it over: bare, which class file parsers do not take.

#[derive(Clone, Copy)]
enum Entry<'bytes> {
    Text(&'bytes [u8]),
    Class(u16),
    String(u16),
    Member { class: u16, signature: u16 },
    Signature { name: u16 },
    Other,
}

/// Text stays in modified UTF-8: it is only compared.
pub struct Pool<'bytes>(Vec<Entry<'bytes>>);

impl<'bytes> Pool<'bytes> {
    /// Reads up to the first entry with an unknown tag.
    pub fn parse(mut bytes: &'bytes [u8]) -> Self {
        let mut entries = Vec::with_capacity(bytes.len() / 8);
        entries.push(Entry::Other);
        while let Some((entry, size)) = parse_entry(bytes) {
            entries.push(entry);
            // A long or a double takes two indices.
            if matches!(bytes[0], 5 | 6) {
                entries.push(Entry::Other);
            }
            bytes = bytes.get(size..).unwrap_or_default();
        }
        Self(entries)
    }

    pub fn list_strings(&self) -> impl Iterator<Item = &'bytes [u8]> {
        self.list_indices().filter_map(|index| self.get_string(index))
    }

    pub fn list_classes(&self) -> impl Iterator<Item = &'bytes [u8]> {
        self.list_indices().filter_map(|index| self.get_class_name(index))
    }

    pub fn get_string(&self, index: u16) -> Option<&'bytes [u8]> {
        let Entry::String(text) = self.get_entry(index) else { return None };
        self.get_text(text)
    }

    /// The class and the name of a field or a method.
    pub fn get_member(&self, index: u16) -> Option<(&'bytes [u8], &'bytes [u8])> {
        let Entry::Member { class, signature } = self.get_entry(index) else { return None };
        let Entry::Signature { name } = self.get_entry(signature) else { return None };
        Some((self.get_class_name(class)?, self.get_text(name)?))
    }

    fn get_class_name(&self, index: u16) -> Option<&'bytes [u8]> {
        let Entry::Class(name) = self.get_entry(index) else { return None };
        self.get_text(name)
    }

    fn get_text(&self, index: u16) -> Option<&'bytes [u8]> {
        let Entry::Text(text) = self.get_entry(index) else { return None };
        Some(text)
    }

    fn get_entry(&self, index: u16) -> Entry<'bytes> {
        self.0.get(usize::from(index)).copied().unwrap_or(Entry::Other)
    }

    fn list_indices(&self) -> impl Iterator<Item = u16> + use<> {
        (0..=u16::MAX).take(self.0.len())
    }
}

/// The tags and sizes are those of section 4.4 of the JVM specification.
fn parse_entry(bytes: &[u8]) -> Option<(Entry<'_>, usize)> {
    let index = read_index(bytes, 1)?;
    Some(match bytes[0] {
        1 => {
            let size = 3 + usize::from(index);
            (Entry::Text(bytes.get(3..size)?), size)
        }
        7 => (Entry::Class(index), 3),
        8 => (Entry::String(index), 3),
        9..=11 => (Entry::Member { class: index, signature: read_index(bytes, 3)? }, 5),
        12 => (Entry::Signature { name: index }, 5),
        16 | 19 | 20 => (Entry::Other, 3),
        15 => (Entry::Other, 4),
        3 | 4 | 17 | 18 => (Entry::Other, 5),
        5 | 6 => (Entry::Other, 9),
        _ => return None,
    })
}

pub fn read_index(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_shifts_the_indices_that_follow_it() {
        let bytes = [&[5, 0, 0, 0, 0, 0, 0, 0, 7][..], &[1, 0, 2, b'h', b'i'], &[8, 0, 3]].concat();
        assert_eq!(Pool::parse(&bytes).get_string(4), Some(&b"hi"[..]));
    }

    #[test]
    fn a_pool_that_is_cut_short_keeps_its_whole_entries() {
        let pool = Pool::parse(&[1, 0, 1, b'A', 7, 0, 1, 1, 0, 9, b'x']);
        assert_eq!(pool.list_classes().collect::<Vec<_>>(), [b"A"]);
    }
}
