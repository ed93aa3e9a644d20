"""What people and other programs read: the audit, previews and exports."""
