// Names of time zones, and what mongod 8.3 makes of them.

/** The hour in each at noon UTC on 2021-07-01. */
export const ZONE_HOURS = {
  EST: 7,
  MST: 5,
  CET: 14,
  EST5EDT: 8,
  GB: 13,
  Cuba: 8,
  'W-SU': 15,
  'NZ-CHAT': 0,
  'US/Pacific': 5,
  'Etc/GMT+5': 7,
  'Etc/GMT-14': 2,
  'Asia/Calcutta': 17,
  'Australia/ACT': 22,
  'America/Port-au-Prince': 8,
  'America/Argentina/ComodRivadavia': 9,
  'Antarctica/DumontDUrville': 22,
};

/** `Intl` takes most of these in one browser or another. */
export const REFUSED_ZONES =
  `BST IST PST ACT Bst Est Utc utc Gb Europe/PARIS Europe/paris EUROPE/Paris Us/Pacific Etc/Gmt+5
  America/Port-Au-Prince Antarctica/Mcmurdo SystemV/EST5 US/Pacific-New Etc/Unknown +5 +05:30:00 −05:00 Z`.split(/\s+/);
