//! Tests of the engine through its public interface.

mod by_queue;
mod faults;
mod gaps;
mod holds;
mod optimality;
mod pace;
mod placing;
mod precedence;
mod pricing;
mod rig;
mod seeds;
mod shares;
mod slices;
mod warnings;
