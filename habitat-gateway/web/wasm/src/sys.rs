//! The boundary to JavaScript. These three imports are all that the module can do outside its own memory.

#![allow(unsafe_code)]

use habitat_api::secret::Secret;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Copies the next input, which has `length` bytes, to `to`.
    fn read_input(to: *mut u8, length: usize);
    /// Copies out the next output.
    fn write_output(from: *const u8, length: usize);
    /// Fills the buffer from `crypto.getRandomValues`.
    fn fill_random(to: *mut u8, length: usize);
}

/// The module's entry point. It takes the lengths of the three inputs of [`crate::respond`], and writes two outputs:
/// the JSON response, and the binary argument as the operation has left it.
// SAFETY: nothing else in the module has this name.
#[unsafe(no_mangle)]
extern "C" fn habitat_run(operation: usize, arguments: usize, bytes: usize) {
    let [operation, arguments, mut bytes] = [operation, arguments, bytes].map(read);
    let response = crate::respond(operation.expose(), arguments.expose(), &mut bytes);
    write(response.to_string().as_bytes());
    write(bytes.expose());
}

fn read(length: usize) -> Secret {
    let mut input = vec![0; length];
    // SAFETY: the host writes only within the buffer that it is given.
    unsafe { read_input(input.as_mut_ptr(), input.len()) };
    Secret::new(input)
}

fn write(output: &[u8]) {
    // SAFETY: the host only reads the buffer, and keeps no pointer to it.
    unsafe { write_output(output.as_ptr(), output.len()) }
}

/// The `getrandom` crate calls this when it is compiled with `getrandom_backend="custom"`.
// SAFETY: this is the name and the signature that `getrandom` declares.
#[unsafe(no_mangle)]
unsafe fn __getrandom_v03_custom(to: *mut u8, length: usize) -> Result<(), getrandom::Error> {
    // SAFETY: `getrandom` passes a writable buffer. The host fills all of it, or throws, which ends the operation.
    unsafe { fill_random(to, length) };
    Ok(())
}
