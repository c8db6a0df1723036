-- `mnemolog reperceive` marks the vectors of the turns that the embed processor is to read again.
ALTER TABLE vectors ADD COLUMN unread boolean NOT NULL DEFAULT false;
