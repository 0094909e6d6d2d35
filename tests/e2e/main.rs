//! End-to-end tests: the real binary, its real process tree, and an owner who is not root.

mod approvals;
mod audit;
mod cases;
mod console;
mod conversations;
mod denials;
mod held_back;
mod http;
mod imports;
mod jail;
mod jobs;
mod later_calls;
mod limits;
mod mcp;
mod network;
mod profiles;
mod real_work;
mod reduced;
mod remote;
mod run;
mod secrets;
mod store;
mod tools;
mod tree;
mod vault;
mod workers;
