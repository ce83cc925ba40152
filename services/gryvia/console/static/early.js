// What has to be known before the first paint. A module would run too late.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
// The server writes the times of day, and needs the viewer's zone for that.
document.cookie = `gryvia_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; samesite=strict`;
