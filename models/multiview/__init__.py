"""WSCF-MVCC: counting a whole scene from several uncalibrated cameras."""
