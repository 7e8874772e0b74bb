//! Walks a method's code for the few instructions by which Clojure refers to a var.

use super::pool::read_index;

/// Each holds an index into the constant pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    LoadConstant(u16),
    GetStatic(u16),
    PutStatic(u16),
    InvokeStatic(u16),
}

/// Those instructions, with their offsets. All others are stepped over.
pub fn decode_instructions(code: &[u8]) -> Vec<(usize, Instruction)> {
    let mut found = Vec::new();
    let mut offset = 0;
    while let Some(size) = get_instruction_size(code, offset) {
        let index = read_index(code, offset + 1);
        let instruction = match code[offset] {
            0x12 => code.get(offset + 1).map(|&index| Instruction::LoadConstant(index.into())),
            0x13 => index.map(Instruction::LoadConstant),
            0xb2 => index.map(Instruction::GetStatic),
            0xb3 => index.map(Instruction::PutStatic),
            0xb8 => index.map(Instruction::InvokeStatic),
            _ => None,
        };
        found.extend(instruction.map(|instruction| (offset, instruction)));
        offset += size;
    }
    found
}

/// The sizes are those of chapter 6 of the JVM specification.
fn get_instruction_size(code: &[u8], offset: usize) -> Option<usize> {
    const TABLE_SWITCH: u8 = 0xaa;
    const LOOKUP_SWITCH: u8 = 0xab;
    const WIDE: u8 = 0xc4;
    const INCREMENT: u8 = 0x84;
    // A switch's operands start at the next multiple of four.
    let operands = (offset + 1).next_multiple_of(4);
    let operand = |position: usize| {
        let bytes = code.get(operands + 4 * position..)?.first_chunk()?;
        Some(i64::from(i32::from_be_bytes(*bytes)))
    };
    let switch = |words: i64| Some(operands - offset + 4 * usize::try_from(words).ok()?);
    match *code.get(offset)? {
        TABLE_SWITCH => switch(3 + operand(2)? - operand(1)? + 1),
        LOOKUP_SWITCH => switch(2 + 2 * operand(1)?),
        WIDE => Some(if *code.get(offset + 1)? == INCREMENT { 6 } else { 4 }),
        0x10 | 0x12 | 0x15..=0x19 | 0x36..=0x3a | 0xa9 | 0xbc => Some(2),
        0x11 | 0x13 | 0x14 | INCREMENT | 0x99..=0xa8 | 0xb2..=0xb8 => Some(3),
        0xbb | 0xbd | 0xc0 | 0xc1 | 0xc6 | 0xc7 => Some(3),
        0xc5 => Some(4),
        0xb9 | 0xba | 0xc8 | 0xc9 => Some(5),
        _ => Some(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_that_look_like_instructions_are_stepped_over() {
        let push_short = [0x11, 0xb2, 0xb2];
        let table_switch = [0xaa, 0, 0, 0, 0xb2, 0, 0, 0, 5, 0, 0, 0, 5, 0, 0, 0, 0xb8];
        let lookup_switch =
            [0xab, 0, 0, 0, 0, 0, 0, 0xb2, 0, 0, 0, 1, 0, 0, 0, 0xb3, 0, 0, 0, 0x12];
        let wide_increment = [0xc4, 0x84, 0, 1, 0xb2, 0xb2];
        let code = [&push_short[..], &table_switch, &lookup_switch, &wide_increment, &[0xb2, 1, 2]]
            .concat();
        assert_eq!(decode_instructions(&code), [(46, Instruction::GetStatic(258))]);
    }
}
