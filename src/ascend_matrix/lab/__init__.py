"""The machine under the stacks: CANN installs, chips and leases."""
