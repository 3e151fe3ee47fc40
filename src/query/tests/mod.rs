mod indexes;
