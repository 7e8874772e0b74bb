//! Sets a HotSpot flag that has no management interface, through the tables that libjvm exports
//! for debuggers and profilers (`vmStructs.cpp`).

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};

/// Sets the flag `name`, and returns its previous value. Returns `None` if the JVM has no such flag.
///
/// # Safety
/// The flag is a boolean that the JVM tolerates changing at any time.
pub(super) unsafe fn replace_boolean(name: &CStr, value: bool) -> Option<bool> {
    // SAFETY: every address is from the tables, read as the type that vmStructs.cpp
    // declares for it. The tables and the flags are static data of libjvm.
    unsafe {
        let address_offset = read_symbol(c"gHotSpotVMStructEntryAddressOffset")?;
        let offset_offset = read_symbol(c"gHotSpotVMStructEntryOffsetOffset")?;
        let read_static = |field| Some(read(read(find_field(field)?, address_offset), 0));
        let read_offset = |field| Some(read::<usize>(find_field(field)?, offset_offset));
        let flags: *const u8 = read_static(c"flags")?;
        let flag_count = read_static(c"numFlags")?.addr();
        let (name_offset, value_offset) = (read_offset(c"_name")?, read_offset(c"_addr")?);
        let flag_size = read_flag_size()?;
        let flag = (0..flag_count)
            .map(|index| flags.add(index * flag_size))
            .find(|&flag| read_string(flag, name_offset) == Some(name))?;
        Some(AtomicBool::from_ptr(read(flag, value_offset)).swap(value, Ordering::Relaxed))
    }
}

/// Returns the entry that describes `JVMFlag::field`.
unsafe fn find_field(field: &CStr) -> Option<*const u8> {
    // SAFETY: as in `replace_boolean`.
    unsafe {
        let field_offset = read_symbol(c"gHotSpotVMStructEntryFieldNameOffset")?;
        list_flag_entries(
            read_symbol(c"gHotSpotVMStructs")?,
            read_symbol(c"gHotSpotVMStructEntryArrayStride")?,
            read_symbol(c"gHotSpotVMStructEntryTypeNameOffset")?,
        )
        .find(|&entry| read_string(entry, field_offset) == Some(field))
    }
}

unsafe fn read_flag_size() -> Option<usize> {
    // SAFETY: as in `replace_boolean`.
    unsafe {
        let mut entries = list_flag_entries(
            read_symbol(c"gHotSpotVMTypes")?,
            read_symbol(c"gHotSpotVMTypeEntryArrayStride")?,
            read_symbol(c"gHotSpotVMTypeEntryTypeNameOffset")?,
        );
        Some(read(entries.next()?, read_symbol(c"gHotSpotVMTypeEntrySizeOffset")?))
    }
}

/// Returns the entries of `table` whose type is `JVMFlag`.
unsafe fn list_flag_entries(
    table: *const u8,
    stride: usize,
    type_offset: usize,
) -> impl Iterator<Item = *const u8> {
    (0..)
        .map(move |index| table.wrapping_add(index * stride))
        // SAFETY: a table ends with an entry that has no type name.
        .map_while(move |entry| Some((entry, unsafe { read_string(entry, type_offset) }?)))
        .filter_map(|(entry, type_name)| (type_name == c"JVMFlag").then_some(entry))
}

unsafe fn read_symbol<T: Copy>(name: &CStr) -> Option<T> {
    // SAFETY: the caller names a variable of type `T`.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast::<T>().as_ref().copied() }
}

unsafe fn read<T>(base: *const u8, offset: usize) -> T {
    // SAFETY: the caller passes the address of a `T`.
    unsafe { base.add(offset).cast::<T>().read() }
}

unsafe fn read_string(base: *const u8, offset: usize) -> Option<&'static CStr> {
    // SAFETY: the caller passes the address of a pointer that is null or leads to a string literal.
    unsafe {
        let text: *const c_char = read(base, offset);
        (!text.is_null()).then(|| CStr::from_ptr(text))
    }
}
