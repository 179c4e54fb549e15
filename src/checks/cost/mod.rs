//! Checks of memory and communication.
