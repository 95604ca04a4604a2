//! Buffering for a file that is written from start to end.

/// The kernel caches a write in the largest pieces that its alignment allows. Writes that end on a
/// multiple of this were measured at 60% of the CPU of unaligned ones of the same size.
const BLOCK_BYTES: u64 = 64 << 10;

/// Bytes on their way to the end of a file. Unlike a `BufWriter`, it aligns its writes.
///
/// `write` is given some bytes and their offset. If it fails, all the buffered bytes are dropped,
/// and their offsets are not used again.
pub struct WriteBuffer {
    /// Where `bytes` belong in the file.
    offset: u64,
    bytes: Vec<u8>,
}

impl WriteBuffer {
    /// An empty one, for the part of a file from `offset` on.
    pub fn at(offset: u64) -> Self {
        let bytes = Vec::new();
        Self { offset, bytes }
    }

    /// The bytes that have not been written, to add to them.
    #[inline]
    pub fn unwritten(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// The length of the file, once all has been written.
    #[inline]
    pub fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Writes as far as the end of the last block that is full, if any is.
    #[inline]
    pub fn write_blocks<E>(
        &mut self,
        write: impl FnOnce(&[u8], u64) -> Result<(), E>,
    ) -> Result<(), E> {
        self.write_until(self.end() - self.end() % BLOCK_BYTES, write)
    }

    /// Writes all that is left, and frees its memory.
    pub fn flush<E>(&mut self, write: impl FnOnce(&[u8], u64) -> Result<(), E>) -> Result<(), E> {
        let written = self.write_until(self.end(), write);
        self.bytes = Vec::new();
        written
    }

    #[inline]
    fn write_until<E>(
        &mut self,
        end: u64,
        write: impl FnOnce(&[u8], u64) -> Result<(), E>,
    ) -> Result<(), E> {
        if end <= self.offset {
            return Ok(());
        }
        let count = (end - self.offset) as usize;
        let written = write(&self.bytes[..count], self.offset);
        if written.is_ok() {
            self.bytes.drain(..count);
            self.offset = end;
        } else {
            *self = Self::at(self.end());
        }
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_written_once_and_all_but_the_last_write_end_on_a_block() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut file, mut model) = (vec![0; 40], vec![0; 40]);
        let mut append = |bytes: &[u8], offset| {
            assert_eq!(offset, file.len() as u64);
            file.extend_from_slice(bytes);
            Ok::<_, ()>(file.len() as u64)
        };
        let mut buffer = WriteBuffer::at(40);
        for fill in 0..=u8::MAX {
            let longest = [0, 100, 5000, 150_000][random.usize(..4)];
            let record = vec![fill; random.usize(..=longest)];
            buffer.unwritten().extend_from_slice(&record);
            model.extend(record);
            let aligned = |bytes: &[u8], offset| {
                append(bytes, offset).map(|end| assert_eq!(end % BLOCK_BYTES, 0))
            };
            buffer.write_blocks(aligned).unwrap();
            assert!(buffer.unwritten().len() < BLOCK_BYTES as usize);
        }
        (buffer.flush(|bytes, offset| append(bytes, offset).map(drop))).unwrap();
        assert!(file == model);
    }

    #[test]
    fn the_offsets_of_a_failed_write_are_not_used_again() {
        let mut buffer = WriteBuffer::at(0);
        buffer.unwritten().resize(100_000, 1);
        assert_eq!(buffer.write_blocks(|_, _| Err("full")), Err("full"));
        buffer.unwritten().push(2);
        let last = buffer.flush(|bytes, offset| Err((bytes.to_vec(), offset)));
        assert_eq!(last, Err((vec![2], 100_000)));
    }
}
