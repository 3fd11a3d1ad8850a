//! Windows has no hang-up, so the shell's processes are kept in a job that ends with its handle.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};

/// Dropping it, or our death, ends the process and all that it starts.
pub struct Job(OwnedHandle);

impl Job {
    pub fn around(process: RawHandle) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // SAFETY: the new handle is checked and has one owner, and `limits` is passed with its size.
        unsafe {
            let handle = CreateJobObjectW(std::ptr::null(), std::ptr::null());
            if handle.is_null() {
                return Err(io::Error::last_os_error());
            }
            let job = Self(OwnedHandle::from_raw_handle(handle));
            let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            let is_held = SetInformationJobObject(handle, class, (&raw const limits).cast(), size)
                != 0
                && AssignProcessToJobObject(job.0.as_raw_handle(), process) != 0;
            if is_held { Ok(job) } else { Err(io::Error::last_os_error()) }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::os::windows::io::AsRawHandle;
    use std::process::{Command, Stdio};

    #[test]
    fn what_the_shell_started_ends_with_the_job() {
        let mut shell = Command::new("cmd");
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let job = super::Job::around(shell.as_raw_handle()).unwrap();
        let (mut keyboard, mut screen) =
            (shell.stdin.take().unwrap(), BufReader::new(shell.stdout.take().unwrap()));
        keyboard.write_all(b"cmd /k echo inner-%OS%\r\n").unwrap();
        assert!(
            screen
                .by_ref()
                .lines()
                .any(|line| line.unwrap().trim_end().ends_with("inner-Windows_NT"))
        );
        drop(job);
        // The inner one waits for input, and would keep the pipe open.
        screen.read_to_end(&mut Vec::new()).unwrap();
        shell.wait().unwrap();
        assert!(keyboard.write_all(b"exit\r\n").is_err());
    }
}
