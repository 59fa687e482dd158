"""What BIDS, ADNI, DICOM and folders of scans say of themselves."""
