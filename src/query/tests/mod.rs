mod golden;
mod indexes;
