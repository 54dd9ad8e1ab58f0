"""The networks: blocks, the square and band encoder-decoders, the original network and the classifier."""
