"""From files to one Table: dialects, workbooks and archives, and the times that they spell."""
