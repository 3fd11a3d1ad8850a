//! The main jobs with file tools alone, so that they run where there is no bash and no git.

mod files;
mod installing;
mod processes;
