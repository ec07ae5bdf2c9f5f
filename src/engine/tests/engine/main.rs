//! Tests of the engine through its public interface.

mod blunt;
mod optimality;
mod placing;
mod precedence;
mod rig;
mod seeds;
