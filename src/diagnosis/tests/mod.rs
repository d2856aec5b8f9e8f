mod evidence;
mod last_words;
