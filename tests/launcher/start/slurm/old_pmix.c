/* Stands in for a libpmix.so.2 that is too old for rankrun's server. */
const char* PMIx_Get_version(void) {
    return "OpenPMIx 3.2.3 (PMIx Standard: 3.2)";
}
