"""What this process keeps of each subject between recalls."""
