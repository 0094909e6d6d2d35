//! The caller's descriptors above stderr. What the command writes to one is masked and recorded as its stdout is.

use std::io;
use std::os::fd::OwnedFd;

use futures_util::future::try_join_all;
use habitat_api::{Descriptor, DescriptorUse};
use habitat_protocol::call::Stream;

use crate::output::Output;
use crate::pipe::Pipe;

/// For each output, the pipe from the command and the one to the caller.
pub struct FurtherOutputs(Vec<(Pipe, Pipe)>);

impl FurtherOutputs {
    /// Takes the pipes that follow the caller's three streams. Also gives the command's ends.
    pub fn connect(
        descriptors: &[Descriptor],
        callers: &mut Vec<OwnedFd>,
    ) -> io::Result<(Self, Vec<OwnedFd>)> {
        let (mut outputs, mut for_jail) = (Vec::new(), Vec::new());
        let pipes = callers.split_off(callers.len().min(3));
        for (descriptor, caller) in descriptors.iter().filter(|descriptor| descriptor.has_pipe()).zip(pipes) {
            if descriptor.used_as == DescriptorUse::Input {
                for_jail.push(caller);
            } else {
                let (reader, writer) = io::pipe()?;
                outputs.push((Pipe::new(reader)?, Pipe::new(caller)?));
                for_jail.push(writer.into());
            }
        }
        Ok((Self(outputs), for_jail))
    }

    pub async fn forward(self, output: &Output<'_>) -> io::Result<()> {
        let forward = async |(source, caller): (Pipe, Pipe)| {
            output.forward(Stream::Stdout, Box::new(source), false, Some(&caller)).await
        };
        try_join_all(self.0.into_iter().map(forward)).await.map(drop)
    }
}
