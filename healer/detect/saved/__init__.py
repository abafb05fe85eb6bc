"""What only saved files call for, where no daemon can be asked."""
